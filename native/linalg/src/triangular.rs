//! Triangular systems. Each half is solved in turn, and a matmul carries the first to the second.

use crate::field::{
    Field, Real, divide, dot, rows_of, stretches, strided, subtract_matmul, subtract_multiple,
};
use crate::substitution;
use bytemuck::{cast_slice, cast_slice_mut};
use ndarray::{ArrayView2, ShapeBuilder, s};
use rexla_kernels::with_simd;
use rexla_tensor::{DType, OutOfMemory};

/// Up to so many rows are solved by substitution.
const SMALLEST_HALVED: usize = 24;
/// So are more, if they are real and have enough right-hand sides to fill a vector.
const SMALLEST_IN_STRIPS: usize = 8;
const LARGEST_IN_STRIPS: usize = 192;
/// Between two checkpoints of a substitution. Their rows stay in cache.
const SIDES_AT_ONCE: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub struct Triangle {
    pub lower: bool,
    pub unit_diagonal: bool,
}

/// Rows of some length, `stride` apart.
#[derive(Clone, Copy)]
pub struct Rows {
    pub length: usize,
    pub stride: usize,
}

impl Triangle {
    /// Replaces the right-hand `sides` by the solutions. `a` is square, and they have as many rows.
    pub fn solve<T: Field>(
        self,
        a: &[T],
        square: Rows,
        sides: &mut [T],
        rows: Rows,
    ) -> Result<(), OutOfMemory> {
        let n = square.length;
        if (SMALLEST_IN_STRIPS..=LARGEST_IN_STRIPS).contains(&n)
            && rows.length >= SMALLEST_IN_STRIPS
        {
            match T::DTYPE {
                DType::F32 => {
                    return self.in_strips::<f32>(
                        cast_slice(a),
                        square,
                        cast_slice_mut(sides),
                        rows,
                    );
                }
                DType::F64 => {
                    return self.in_strips::<f64>(
                        cast_slice(a),
                        square,
                        cast_slice_mut(sides),
                        rows,
                    );
                }
                _ => {}
            }
        }
        if n <= SMALLEST_HALVED || rows.stride == 1 {
            for own in stretches(rows.length, SIDES_AT_ONCE) {
                self.substitute(
                    a,
                    square,
                    &mut sides[own.start..],
                    Rows { length: own.len(), ..rows },
                );
            }
            return Ok(());
        }
        let half = (n / 2).next_multiple_of(8);
        let (upper, lower) = sides.split_at_mut(half * rows.stride);
        let [(first, solved, start), (second, rest, next)] = match self.lower {
            true => [(half, upper, 0), (n - half, lower, half)],
            false => [(n - half, lower, half), (half, upper, 0)],
        };
        let at = |row: usize, column: usize| &a[row * square.stride + column..];
        self.solve(at(start, start), Rows { length: first, ..square }, solved, rows)?;
        let factors =
            [strided(at(next, start), [square.stride, 1]), strided(solved, [rows.stride, 1])];
        subtract_matmul(factors, first, rows_of(rest, [second, rows.length], rows.stride))?;
        self.solve(at(next, next), Rows { length: second, ..square }, rest, rows)
    }

    fn in_strips<T: Real>(
        self,
        a: &[T],
        square: Rows,
        sides: &mut [T],
        rows: Rows,
    ) -> Result<(), OutOfMemory> {
        let (n, step) = (square.length, if self.lower { 1 } else { -1 });
        let a = ArrayView2::from_shape((n, n).strides((square.stride, 1)), a);
        substitution::solve(
            a.expect("the rows are inside the data").slice_move(s![..;step, ..;step]),
            self.unit_diagonal,
            rows_of(sides, [n, rows.length], rows.stride).slice_move(s![..;step, ..]),
        )
    }

    fn substitute<T: Field>(
        self,
        a: &[T],
        square: Rows,
        sides: &mut [T],
        Rows { length, stride }: Rows,
    ) {
        let n = square.length;
        with_simd!(_ => for done in 0..n {
            let (row, known) = if self.lower { (done, 0..done) } else { (n - 1 - done, n - done..n) };
            if n > SMALLEST_HALVED {
                rexla_scheduler::tick();
            }
            let coefficients = &a[row * square.stride..][..n];
            if stride == 1 {
                sides[row] = sides[row] - dot(&coefficients[known.clone()], &sides[known]);
            } else {
                for other in known {
                    let places = [row, other].map(|row| row * stride..row * stride + length);
                    let [own, solved] = sides.get_disjoint_mut(places).expect("two rows");
                    subtract_multiple(own, coefficients[other], solved);
                }
            }
            if !self.unit_diagonal {
                divide(&mut sides[row * stride..][..length], coefficients[row]);
            }
        })
    }
}
