//! Plane rotations, as the QR steps on a small tridiagonal or bidiagonal matrix make them.

use crate::field::{Real, hypot};

/// A larger matrix is split in two.
pub const LARGEST_ROTATED: usize = 20;
/// For each value. Two or three are usual.
pub const MOST_STEPS: usize = 60;

/// Whether `x` is nothing beside a sum of magnitudes, in a matrix whose greatest element is near 1.
pub fn is_negligible<T: Real>(x: f64, beside: f64) -> bool {
    x.abs() <= (T::epsilon().wide() / 64.0).max(f64::EPSILON / 2.0) * beside + 1e-150
}

/// Where the block that ends at `last` starts, on a diagonal `d`. The coupling before it is cleared.
pub fn split_off_block<T: Real>(d: &[f64], e: &mut [f64], last: usize) -> usize {
    let gap = (0..last).rfind(|&k| is_negligible::<T>(e[k], d[k].abs() + d[k + 1].abs()));
    gap.map_or(0, |k| {
        e[k] = 0.0;
        k + 1
    })
}

/// Turns (x, y) into (cos x + sin y, cos y - sin x).
#[derive(Clone, Copy)]
pub struct Rotation {
    pub cos: f64,
    pub sin: f64,
}

impl Rotation {
    /// The one that turns (x, y) into (length, 0), and that length.
    #[inline]
    pub fn onto_axis(x: f64, y: f64) -> (Self, f64) {
        let length = hypot(x, y);
        (
            if length == 0.0 {
                Self { cos: 1.0, sin: 0.0 }
            } else {
                Self { cos: x / length, sin: y / length }
            },
            length,
        )
    }

    #[inline]
    pub fn of(self, x: f64, y: f64) -> (f64, f64) {
        (self.cos * x + self.sin * y, self.cos * y - self.sin * x)
    }
}

/// As many vectors as each has elements, one after another, or none if nobody wants them.
pub struct Vectors {
    pub elements: Vec<f64>,
    pub count: usize,
}

impl Vectors {
    pub fn identity(count: usize) -> Self {
        let mut elements = vec![0.0; count * count];
        elements.iter_mut().step_by(count + 1).for_each(|x| *x = 1.0);
        Self { elements, count }
    }

    #[inline]
    pub fn rotate(&mut self, pair: [usize; 2], rotation: Rotation) {
        let places = pair.map(|number| number * self.count..(number + 1) * self.count);
        let [x, y] = self.elements.get_disjoint_mut(places).expect("two vectors");
        x.iter_mut().zip(y).for_each(|(x, y)| (*x, *y) = rotation.of(*x, *y));
    }

    pub fn negate(&mut self, number: usize) {
        self.elements[number * self.count..][..self.count].iter_mut().for_each(|x| *x = 0.0 - *x);
    }
}
