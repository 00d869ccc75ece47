//! Eigenvalues of a symmetric tridiagonal matrix, by Cuppen's divide and conquer: it is two halves plus a
//! matrix of rank one, and merging their vectors is a matmul. Small parts take implicit QR steps with
//! Wilkinson's shift (Golub and Van Loan, "Matrix Computations", 8.3 and 8.4). Values are in f64.

use crate::basis::Basis;
use crate::field::{Real, binade, hypot};
use crate::rotations::{LARGEST_ROTATED, MOST_STEPS, Rotation, Vectors, split_off_block};
use crate::secular::Merge;
use rexla_scheduler::tick;
use rexla_tensor::OutOfMemory;

/// Replaces the diagonal `d` by the values, in no order. `e` is beside it. Gives nothing if the steps came
/// to no end.
pub fn solve<T: Real>(
    d: &mut [f64],
    e: &mut [f64],
    wants_vectors: bool,
    is_whole: bool,
) -> Result<Option<Basis<T>>, OutOfMemory> {
    let (n, half) = (d.len(), d.len() / 2);
    if n <= LARGEST_ROTATED {
        let mut vectors = Vectors::identity(if wants_vectors || !is_whole { n } else { 0 });
        let has_ended = diagonalise::<T>(d, e, &mut vectors);
        return has_ended.then(|| Basis::of(&vectors, n, wants_vectors)).transpose();
    }
    let coupling = e[half - 1];
    d[half - 1..=half].iter_mut().for_each(|d| *d -= coupling.abs());
    let (Some(upper), Some(lower)) = (
        solve(&mut d[..half], &mut e[..half], wants_vectors, false)?,
        solve(&mut d[half..], &mut e[half..], wants_vectors, false)?,
    ) else {
        return Ok(None);
    };

    let greatest = d.iter().fold(coupling.abs(), |most, d| most.max(d.abs()));
    let scale = binade(greatest).max(f64::MIN_POSITIVE);
    let weight = (coupling / scale).abs().sqrt();
    let mut z = Vec::from_iter(upper.ends[1].iter().map(|x| x * weight));
    z.extend(lower.ends[0].iter().map(|x| x * weight.copysign(coupling)));
    d.iter_mut().for_each(|d| *d /= scale);
    let merge = Merge::of_eigenvalues(d, &mut z);
    d.iter_mut().for_each(|d| *d *= scale);
    Basis::merge(&[upper, lower], |number, out| merge.vector(number, false, out)).map(Some)
}

/// Each step chases a bulge down the last block that has no zero beside its diagonal.
fn diagonalise<T: Real>(d: &mut [f64], e: &mut [f64], vectors: &mut Vectors) -> bool {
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
        let (half, coupling) = ((d[last - 1] - d[last]) / 2.0, e[last - 1]);
        let shift = d[last] - coupling * (coupling / (half + hypot(half, coupling).copysign(half)));
        let (mut x, mut bulge) = (d[first] - shift, e[first]);
        for k in first..last {
            let (rotation, length) = Rotation::onto_axis(x, bulge);
            if k > first {
                e[k - 1] = length;
            }
            let Rotation { cos, sin } = rotation;
            let mixed = (d[k + 1] - d[k]) * sin + 2.0 * cos * e[k];
            (d[k], d[k + 1], e[k]) =
                (d[k] + sin * mixed, d[k + 1] - sin * mixed, cos * mixed - e[k]);
            if k + 1 < last {
                (bulge, e[k + 1]) = (sin * e[k + 1], cos * e[k + 1]);
            }
            x = e[k];
            vectors.rotate([k, k + 1], rotation);
        }
    }
    true
}
