//! Reductions, scans and searches along rows, and accumulation across them.
//!
//! The order of combination depends only on a row's length.

use crate::number::{Number, Ordered};
use crate::sums::sum_rows;
use crate::{match_type, with_simd};
use bytemuck::{cast_slice, cast_slice_mut};
use num_traits::{Bounded, PrimInt};
use rexla_hlo::BinaryOp;
use rexla_tensor::DType;

/// Reads whole rows of `row` elements, none empty, and fills `out`.
pub type RowFn = fn(rows: &[u8], row: usize, out: &mut [u8]);

/// The kernels of one combiner on one type.
#[derive(Clone, Copy, Debug)]
pub struct Combine {
    /// `totals[i] = totals[i] op values[i]`
    pub accumulate: fn(totals: &mut [u8], values: &[u8]),
    /// `totals[places[i]] = totals[places[i]] op values[i]`, where there is such a place.
    pub scatter: fn(totals: &mut [u8], places: &[usize], values: &[u8]),
    pub reduce_rows: RowFn,
    pub scan_rows: RowFn,
}

impl Combine {
    pub fn new(op: BinaryOp, dtype: DType) -> Option<Self> {
        match op {
            BinaryOp::Add if dtype == DType::F32 => {
                Some(Self { reduce_rows: sum_rows::<f32>, ..of::<f32, Sum>() })
            }
            BinaryOp::Add if dtype == DType::F64 => {
                Some(Self { reduce_rows: sum_rows::<f64>, ..of::<f64, Sum>() })
            }
            BinaryOp::Add | BinaryOp::Multiply => match_type!(dtype,
                T in reals => Some(arithmetic::<T>(op)),
                T in complex => Some(arithmetic::<T>(op)),
                _ => None),
            BinaryOp::Max => match_type!(dtype, T in reals => Some(of::<T, Max>()), _ => None),
            BinaryOp::Min => match_type!(dtype, T in reals => Some(of::<T, Min>()), _ => None),
            BinaryOp::And => match_type!(dtype, T in integers => Some(of::<T, And>()), _ => None),
            BinaryOp::Or => match_type!(dtype, T in integers => Some(of::<T, Or>()), _ => None),
            BinaryOp::Xor => match_type!(dtype, T in integers => Some(of::<T, Xor>()), _ => None),
            _ => None,
        }
    }
}

/// The kernel that gives, as s64, the position of each row's greatest or least element.
pub fn search(dtype: DType, greatest: bool, last_tie_wins: bool) -> Option<RowFn> {
    match_type!(dtype, T in reals => Some(match (greatest, last_tie_wins) {
        (true, false) => search_rows::<T, Max, false>,
        (true, true) => search_rows::<T, Max, true>,
        (false, false) => search_rows::<T, Min, false>,
        (false, true) => search_rows::<T, Min, true>,
    }), _ => None)
}

trait Combiner<T: Number> {
    fn apply(a: T, b: T) -> T;

    #[inline(always)]
    fn reduce(row: &[T]) -> T {
        let mut total = row[0];
        for &value in &row[1..] {
            total = Self::apply(total, value);
        }
        total
    }

    #[inline(always)]
    fn scan(row: &[T], out: &mut [T]) {
        running(row, out, |x| x, Self::apply, |x| x);
    }
}

struct Sum;
struct Product;
struct Max;
struct Min;
struct And;
struct Or;
struct Xor;

macro_rules! arithmetic_combiner {
    ($name:ident, $method:ident, $identity:ident) => {
        impl<T: Number> Combiner<T> for $name {
            #[inline(always)]
            fn apply(a: T, b: T) -> T {
                a.$method(b)
            }

            #[inline(always)]
            fn reduce(row: &[T]) -> T {
                reduce_in_lanes::<T, Self>(row, T::$identity())
            }

            #[inline(always)]
            fn scan(row: &[T], out: &mut [T]) {
                running(row, out, T::to_total, Number::$method, T::from_total);
            }
        }
    };
}

arithmetic_combiner!(Sum, plus, zero);
arithmetic_combiner!(Product, times, one);

macro_rules! extreme_combiner {
    ($name:ident, $method:ident, $pick:ident, $best:ident, $worst:ident) => {
        impl<T: Ordered> Combiner<T> for $name {
            #[inline(always)]
            fn apply(a: T, b: T) -> T {
                a.$method(b)
            }

            #[inline(always)]
            fn reduce(row: &[T]) -> T {
                let mut best = T::Key::$worst();
                for value in row {
                    best = best.$pick(value.key(T::Key::$best()));
                }
                T::from_key(best)
            }
        }
    };
}

extreme_combiner!(Max, greater_of, max, max_value, min_value);
extreme_combiner!(Min, lesser_of, min, min_value, max_value);

macro_rules! bit_combiner {
    ($name:ident, $operator:tt) => {
        impl<T: Number + PrimInt> Combiner<T> for $name {
            #[inline(always)]
            fn apply(a: T, b: T) -> T {
                a $operator b
            }
        }
    };
}

bit_combiner!(And, &);
bit_combiner!(Or, |);
bit_combiner!(Xor, ^);

fn arithmetic<T: Number>(op: BinaryOp) -> Combine {
    if op == BinaryOp::Add { of::<T, Sum>() } else { of::<T, Product>() }
}

fn of<T: Number, C: Combiner<T>>() -> Combine {
    Combine {
        accumulate: |totals, values| {
            let (totals, values): (&mut [T], &[T]) = (cast_slice_mut(totals), cast_slice(values));
            with_simd!(_ => accumulate::<T, C>(totals, values))
        },
        scatter: |totals, places, values| {
            let totals: &mut [T] = cast_slice_mut(totals);
            for (&place, &value) in places.iter().zip(cast_slice(values)) {
                totals
                    .get_mut(place)
                    .into_iter()
                    .for_each(|total| *total = C::apply(*total, value));
            }
        },
        reduce_rows: |rows, row, out| {
            let (rows, out): (&[T], &mut [T]) = (cast_slice(rows), cast_slice_mut(out));
            with_simd!(_ => for (index, out) in out.iter_mut().enumerate() {
                *out = C::reduce(&rows[index * row..][..row]);
            })
        },
        scan_rows: |rows, row, out| {
            let rows = cast_slice(rows).chunks_exact(row);
            rows.zip(cast_slice_mut(out).chunks_exact_mut(row)).for_each(|(x, y)| C::scan(x, y));
        },
    }
}

#[inline(always)]
fn accumulate<T: Number, C: Combiner<T>>(totals: &mut [T], values: &[T]) {
    for (total, &value) in totals.iter_mut().zip(values) {
        *total = C::apply(*total, value);
    }
}

/// Floats may not be regrouped by the compiler, so the lanes are spelled out.
#[inline(always)]
fn reduce_in_lanes<T: Number, C: Combiner<T>>(row: &[T], identity: T) -> T {
    let (wide_chunks, rest) = row.as_chunks::<64>();
    let (chunks, rest) = rest.as_chunks::<16>();
    let mut total = identity;
    if row.len() >= 16 {
        let mut wide = [identity; 64];
        for chunk in wide_chunks {
            accumulate::<T, C>(&mut wide, chunk);
        }
        let mut lanes = [identity; 16];
        for chunk in wide.as_chunks::<16>().0 {
            accumulate::<T, C>(&mut lanes, chunk);
        }
        for chunk in chunks {
            accumulate::<T, C>(&mut lanes, chunk);
        }
        // Hides the scalar tail from the vectoriser, which would otherwise narrow the lanes.
        let mut lanes = std::hint::black_box(lanes);
        for half in [8, 4, 2, 1] {
            let (low, high) = lanes.split_at_mut(half);
            accumulate::<T, C>(low, high);
        }
        total = lanes[0];
    }
    for &value in rest {
        total = C::apply(total, value);
    }
    total
}

#[inline(always)]
fn running<T: Copy, Total: Copy>(
    row: &[T],
    out: &mut [T],
    widen: impl Fn(T) -> Total,
    combine: impl Fn(Total, Total) -> Total,
    narrow: impl Fn(Total) -> T,
) {
    let mut total = widen(row[0]);
    out[0] = row[0];
    for (out, &value) in out[1..].iter_mut().zip(&row[1..]) {
        total = combine(total, widen(value));
        *out = narrow(total);
    }
}

fn search_rows<T: Ordered, C: Combiner<T>, const LAST: bool>(
    rows: &[u8],
    row: usize,
    out: &mut [u8],
) {
    let (rows, out): (&[T], &mut [i64]) = (cast_slice(rows), cast_slice_mut(out));
    with_simd!(_ => for (index, out) in out.iter_mut().enumerate() {
        let row = &rows[index * row..][..row];
        *out = position::<T, LAST>(row, C::reduce(row)) as i64;
    })
}

/// Where `wanted`, which is in the row, first or last occurs. All NaNs match each other.
#[inline(always)]
fn position<T: Ordered, const LAST: bool>(row: &[T], wanted: T) -> usize {
    const BLOCK: usize = 256;
    let blocks = row.len().div_ceil(BLOCK);
    for step in 0..blocks {
        let start = if LAST { blocks - 1 - step } else { step } * BLOCK;
        let mut found = if LAST { -1 } else { i32::MAX };
        for (index, value) in (0..).zip(&row[start..row.len().min(start + BLOCK)]) {
            // A NaN in the row is always what is wanted.
            let matches = (*value == wanted) | value.partial_cmp(value).is_none();
            found = match LAST {
                true => found.max(if matches { index } else { -1 }),
                false => found.min(if matches { index } else { i32::MAX }),
            };
        }
        if (0..BLOCK as i32).contains(&found) {
            return start + found as usize;
        }
    }
    unreachable!("a row holds its own extreme")
}
