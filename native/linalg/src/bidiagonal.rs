//! The SVD of an upper bidiagonal matrix, by divide and conquer (Gu and Eisenstat, 1995): it is two halves
//! around one row, and merging their vectors is a matmul. The upper half has a column more than it has
//! rows, and so a last right vector with no value. Small parts take implicit QR steps (Golub and Van Loan,
//! "Matrix Computations", 8.6). Values are in f64.

use crate::basis::Basis;
use crate::field::{Real, binade, hypot};
use crate::rotations::{
    LARGEST_ROTATED, MOST_STEPS, Rotation, Vectors, is_negligible, split_off_block,
};
use crate::secular::Merge;
use rexla_scheduler::tick;
use rexla_tensor::OutOfMemory;

/// Replaces the diagonal `d` by the values, in no order. `e` is above it, and is as long if there is an
/// extra column. Gives the left and right vectors, or nothing if the steps came to no end.
pub fn solve<T: Real>(
    d: &mut [f64],
    e: &[f64],
    wants_vectors: bool,
    is_whole: bool,
) -> Result<Option<[Basis<T>; 2]>, OutOfMemory> {
    let (n, row) = (d.len(), d.len() / 2);
    if n <= LARGEST_ROTATED {
        return solve_small(d, e, wants_vectors, is_whole);
    }
    let (Some([upper_left, upper]), Some([lower_left, lower])) = (
        solve(&mut d[..row], &e[..row], wants_vectors, false)?,
        solve(&mut d[row + 1..], &e[row + 1..], wants_vectors, false)?,
    ) else {
        return Ok(None);
    };

    let scale = binade(d.iter().fold(e[row].abs(), |most, d| most.max(d.abs())));
    let divisor = scale.max(f64::MIN_POSITIVE);
    d.iter_mut().for_each(|d| *d /= divisor);
    let mut z = Vec::from_iter(upper.ends[1].iter().map(|x| x * d[row]));
    z.extend(lower.ends[0].iter().map(|x| x * (e[row] / divisor)));
    // Two vectors with no value are turned so that the row meets only one.
    let extra;
    (extra, z[row]) = Rotation::onto_axis(z[row], z.get(n).copied().unwrap_or(0.0));
    d[row] = 0.0;
    let merge = Merge::of_singular_values(d, &mut z[..n], row);
    d.iter_mut().for_each(|d| *d *= scale);

    let middle = Basis::of(&Vectors::identity(1), 1, wants_vectors)?;
    let left = match wants_vectors {
        true => Basis::merge(&[upper_left, middle, lower_left], |number, out| {
            merge.vector(number, true, out)
        })?,
        false => middle,
    };
    let right = Basis::merge(&[upper, lower], |number, out| {
        merge.vector(number, false, out);
        let turned = extra.of(out.get(n).copied().unwrap_or(0.0), out[row]);
        out[row] = turned.1;
        out[n..].fill(turned.0);
    })?;
    Ok(Some([left, right]))
}

/// An extra column gets a row of zeros, which the first step rotates away from the right.
fn solve_small<T: Real>(
    values: &mut [f64],
    e: &[f64],
    wants_vectors: bool,
    is_whole: bool,
) -> Result<Option<[Basis<T>; 2]>, OutOfMemory> {
    let (n, columns) = (values.len(), e.len() + 1);
    let [mut d, mut e] = [&*values, e].map(|given| {
        let mut padded = [0.0; LARGEST_ROTATED + 1];
        padded[..given.len()].copy_from_slice(given);
        padded
    });
    let mut sides = [wants_vectors, wants_vectors || !is_whole]
        .map(|is_needed| Vectors::identity(if is_needed { columns } else { 0 }));
    if !diagonalise::<T>(&mut d[..columns], &mut e, &mut sides) {
        return Ok(None);
    }
    let [mut left, right] = sides;
    (0..n).filter(|&number| d[number] < 0.0).for_each(|number| left.negate(number));
    values.iter_mut().zip(d).for_each(|(value, d)| *value = d.abs());
    Ok(Some([Basis::of(&left, n, wants_vectors)?, Basis::of(&right, columns, wants_vectors)?]))
}

/// Each step works on the last block that has no zero above its diagonal.
fn diagonalise<T: Real>(d: &mut [f64], e: &mut [f64], [left, right]: &mut [Vectors; 2]) -> bool {
    let (mut last, mut steps) = (d.len() - 1, 0..MOST_STEPS * d.len());
    while last > 0 {
        tick();
        let first = split_off_block::<T>(d, e, last);
        if first == last {
            last -= 1;
            continue;
        } else if steps.next().is_none() {
            return false;
        }
        let neighbours = |k: usize| e[k].abs() + if k > first { e[k - 1].abs() } else { 0.0 };
        match (first..=last).rfind(|&k| is_negligible::<T>(d[k], neighbours(k))) {
            // A zero on the diagonal lets rotations clear its column, or else its row.
            Some(zero) if zero == last => {
                let mut rest = std::mem::take(&mut e[last - 1]);
                d[zero] = 0.0;
                for k in (first..last).rev() {
                    let rotation;
                    (rotation, d[k]) = Rotation::onto_axis(d[k], rest);
                    if k > first {
                        (e[k - 1], rest) = rotation.of(e[k - 1], 0.0);
                    }
                    right.rotate([k, last], rotation);
                }
            }
            Some(zero) => {
                let mut rest = std::mem::take(&mut e[zero]);
                d[zero] = 0.0;
                for k in zero + 1..=last {
                    let rotation;
                    (rotation, d[k]) = Rotation::onto_axis(d[k], rest);
                    (e[k], rest) = rotation.of(e[k], 0.0);
                    left.rotate([k, zero], rotation);
                }
            }
            None => chase_a_bulge(d, e, [first, last], [left, right]),
        }
    }
    true
}

/// The shift is the eigenvalue of the last 2 × 2 of B Bᵀ that is nearer its last element.
fn chase_a_bulge(
    d: &mut [f64],
    e: &mut [f64],
    [first, last]: [usize; 2],
    [left, right]: [&mut Vectors; 2],
) {
    let ends = [d[first], e[first], d[last - 1], e[last - 1], d[last]];
    let greatest = ends.iter().fold(0.0, |most, x| x.abs().max(most));
    let [head, beside_head, before, coupling, tail] = ends.map(|x| x / greatest);
    let (half, product) =
        (((before + tail) * (before - tail) + coupling * coupling) / 2.0, tail * coupling);
    let correction = if product == 0.0 {
        0.0
    } else {
        product * (product / (half + hypot(half, product).copysign(half)))
    };
    let (mut x, mut bulge) = ((head + tail) * (head - tail) + correction, head * beside_head);
    for k in first..last {
        let (rotation, length) = Rotation::onto_axis(x, bulge);
        if k > first {
            e[k - 1] = length;
        }
        ((x, e[k]), (bulge, d[k + 1])) = (rotation.of(d[k], e[k]), rotation.of(0.0, d[k + 1]));
        right.rotate([k, k + 1], rotation);

        let rotation;
        (rotation, d[k]) = Rotation::onto_axis(x, bulge);
        ((x, d[k + 1]), (bulge, e[k + 1])) =
            (rotation.of(e[k], d[k + 1]), rotation.of(0.0, e[k + 1]));
        left.rotate([k, k + 1], rotation);
    }
    e[last - 1] = x;
}
