//! The eigenvalues and vectors of a diagonal matrix plus z zᵀ, which is what merging two halves comes to.
//!
//! The diagonal's elements are the *poles*. One whose z is negligible is an eigenvalue already, and a
//! rotation makes it so for one of two that are close: those *deflate*. Between each two of the others
//! lies a root of the secular equation, 1 + Σ zⱼ² / (poleⱼ - λ) = 0. The vectors are then made from the z
//! for which the roots found are exact, which keeps them orthogonal (Gu and Eisenstat, 1995).

use crate::field::{dot, load};
use crate::rotations::Rotation;
use fearless_simd::{Simd, SimdBase, SimdFloat};
use rexla_kernels::with_simd;
use rexla_scheduler::{parallel, tick};

/// What is nothing, where the greatest number is near 1.
const TOLERANCE: f64 = 4.0 * f64::EPSILON;
/// Three or four are usual, and each step at least narrows a bracket.
const MOST_STEPS: usize = 200;
const WORK_PER_TERM: usize = 250;

/// A root keeps all the digits of its distance from the nearer pole.
#[derive(Clone, Copy, Default)]
struct Root {
    pole: usize,
    offset: f64,
}

pub struct Merge {
    /// Which of the values did not deflate, in rising order. The next three have an item for each.
    kept: Vec<usize>,
    diagonal: Vec<f64>,
    z: Vec<f64>,
    roots: Vec<Root>,
    rotations: Vec<([usize; 2], Rotation)>,
    /// Whether the poles are the squares of the diagonal.
    is_squared: bool,
}

impl Merge {
    /// Replaces `values` by the eigenvalues of diag(values) + z zᵀ.
    pub fn of_eigenvalues(values: &mut [f64], z: &mut [f64]) -> Self {
        let length = z.iter().map(|z| z * z).sum::<f64>().sqrt();
        let coupled = (0..z.len()).filter(|&j| z[j].abs() * length > TOLERANCE).collect();
        Self::new(values, z, coupled, None)
    }

    /// Replaces `values` by the singular values of diag(values) with z as its row `row`, whose own
    /// value is zero. They are the square roots of the eigenvalues of diag(values)² + z zᵀ.
    pub fn of_singular_values(values: &mut [f64], z: &mut [f64], row: usize) -> Self {
        z[row] = z[row].abs().max(TOLERANCE).copysign(z[row]);
        let coupled = Vec::from_iter((0..z.len()).filter(|&j| j != row && z[j].abs() > TOLERANCE));
        coupled.iter().for_each(|&j| values[j] = values[j].max(TOLERANCE));
        Self::new(values, z, coupled, Some(row))
    }

    fn new(d: &mut [f64], z: &mut [f64], mut coupled: Vec<usize>, row: Option<usize>) -> Self {
        coupled.sort_by(|&a, &b| d[a].total_cmp(&d[b]));
        let (mut kept, mut rotations) = (Vec::from_iter(row), Vec::new());
        for j in coupled {
            if let Some(&last) = kept.last().filter(|&&last| Some(last) != row) {
                let (rotation, length) = Rotation::onto_axis(z[j], z[last]);
                let gap = d[j] - d[last];
                if (gap * rotation.cos * rotation.sin).abs() <= TOLERANCE {
                    let moved = gap * rotation.sin * rotation.sin;
                    (d[j], d[last], z[j]) = ((d[j] - moved).max(d[last]), d[last] + moved, length);
                    rotations.push(([last, j], rotation));
                    kept.pop();
                }
            }
            kept.push(j);
        }
        let [diagonal, z] = [&*d, &*z].map(|all| kept.iter().map(|&j| all[j]).collect());
        let mut own =
            Self { kept, diagonal, z, roots: Vec::new(), rotations, is_squared: row.is_some() };
        own.roots = own.find_roots();
        own.z = own.exact_z();
        for (&j, root) in own.kept.iter().zip(&own.roots) {
            let near = own.diagonal[root.pole];
            d[j] = if own.is_squared {
                (near * near + root.offset).sqrt()
            } else {
                near + root.offset
            };
        }
        own
    }

    /// How far each pole is above this one.
    #[inline(always)]
    fn gaps(&self, pole: usize) -> impl Iterator<Item = f64> {
        let (origin, is_squared) = (self.diagonal[pole], self.is_squared);
        self.diagonal.iter().map(move |d| (d - origin) * if is_squared { d + origin } else { 1.0 })
    }

    fn find_roots(&self) -> Vec<Root> {
        let count = self.kept.len();
        let (mut roots, work) = (vec![Root::default(); count], count * WORK_PER_TERM);
        let together = parallel::items_per_task(work.max(1));
        parallel::for_each(
            count * work,
            roots.chunks_mut(together).enumerate(),
            |(task, roots)| {
                let mut gaps = vec![0.0; count];
                with_simd!(simd => for (root, below) in roots.iter_mut().zip(task * together..) {
                    *root = self.root_above(simd, below, &mut gaps);
                })
            },
        );
        roots
    }

    /// Each step solves an equation of only the two poles around the root, whose value and slopes are
    /// this one's: the "middle way" of Li, "Solving secular equations stably and efficiently".
    #[inline(always)]
    fn root_above<S: Simd>(&self, simd: S, below: usize, gaps: &mut [f64]) -> Root {
        let (z, above) = (&self.z, below + 1);
        gaps.iter_mut().zip(self.gaps(below)).for_each(|(to, gap)| *to = gap);
        let mut far =
            gaps.get(above).copied().unwrap_or_else(|| z.iter().map(|z| 4.0 * z * z).sum());
        let (mut root, mut bracket) = (Root { pole: below, offset: far / 2.0 }, [0.0, far]);
        for step in 0..MOST_STEPS {
            let (falling, lower_slope) = terms(simd, &z[..above], &gaps[..above], root.offset);
            let (rising, upper_slope) = terms(simd, &z[above..], &gaps[above..], root.offset);
            let value = 1.0 + falling + rising;
            if value.abs() <= TOLERANCE * (1.0 + rising - falling) {
                break;
            }
            if step == 0 && value < 0.0 && above < z.len() {
                gaps.iter_mut().zip(self.gaps(above)).for_each(|(to, gap)| *to = gap);
                (root, far) = (Root { pole: above, offset: -root.offset }, -far);
                bracket = [far, 0.0];
            }
            let x = root.offset;
            bracket[usize::from(value > 0.0)] = x;
            let (near_slope, far_slope) =
                if far > 0.0 { (lower_slope, upper_slope) } else { (upper_slope, lower_slope) };
            // constant - near / x + other / (far - x) = 0
            let constant = value + near_slope * x - far_slope * (far - x);
            let (near, other) = (near_slope * x * x, far_slope * (far - x) * (far - x));
            let (a, b) = (constant * far, constant * far + near + other);
            let discriminant = (b * b - 4.0 * a * near).abs().sqrt();
            let mut next = far
                * if b > 0.0 {
                    2.0 * near / (b + discriminant)
                } else {
                    (b - discriminant) / (2.0 * a)
                };
            if !(bracket[0] < next && next < bracket[1]) {
                next = bracket[0].midpoint(bracket[1]);
            }
            if bracket.contains(&next) {
                break;
            }
            root.offset = next;
        }
        root
    }

    /// By Löwner's formula: zⱼ² = Π (rootᵢ - poleⱼ) / Π (poleᵢ - poleⱼ), the second without i = j.
    fn exact_z(&self) -> Vec<f64> {
        let mut squares = vec![1.0; self.z.len()];
        with_simd!(_ => for (pole, root) in self.roots.iter().enumerate() {
            tick();
            for (square, (to_root, gap)) in squares.iter_mut().zip(self.gaps(root.pole).zip(self.gaps(pole))) {
                *square *= (to_root - root.offset) / if gap == 0.0 { -1.0 } else { gap };
            }
        });
        squares
            .iter()
            .zip(&self.z)
            .map(|(square, z): (&f64, _)| square.abs().sqrt().copysign(*z))
            .collect()
    }

    /// Writes a value's eigenvector, or its left or right singular vector, over zeros.
    pub fn vector(&self, number: usize, is_left: bool, out: &mut [f64]) {
        match self.kept.iter().position(|&kept| kept == number).map(|at| self.roots[at]) {
            None => out[number] = 1.0,
            Some(root) => with_simd!(_ => {
                let mut vector = self.z.clone();
                vector.iter_mut().zip(self.gaps(root.pole)).for_each(|(x, gap)| *x /= gap - root.offset);
                if is_left {
                    vector.iter_mut().zip(&self.diagonal).for_each(|(x, d)| *x *= d);
                    vector[0] = -1.0;
                }
                let scale = dot(&vector, &vector).sqrt().recip();
                self.kept.iter().zip(vector).for_each(|(&j, x)| out[j] = x * scale);
            }),
        }
        for &([a, b], rotation) in self.rotations.iter().rev() {
            (out[a], out[b]) = rotation.of(out[a], out[b]);
        }
    }
}

/// The sum of z² / (gap - x), and its slope.
#[inline(always)]
fn terms<S: Simd>(simd: S, z: &[f64], gaps: &[f64], x: f64) -> (f64, f64) {
    let whole = z.len() - z.len() % S::f64s::LEN;
    let [mut sums, mut slopes] = [S::f64s::splat(simd, 0.0); 2];
    for at in (0..whole).step_by(S::f64s::LEN) {
        let z = load(simd, z, at);
        let ratio = z / (load(simd, gaps, at) - x);
        (sums, slopes) = (z.mul_add(ratio, sums), ratio.mul_add(ratio, slopes));
    }
    let (mut sum, mut slope) = (sums.reduce_sum(), slopes.reduce_sum());
    for (z, gap) in z[whole..].iter().zip(&gaps[whole..]) {
        let ratio = z / (gap - x);
        (sum, slope) = (sum + z * ratio, slope + ratio * ratio);
    }
    (sum, slope)
}
