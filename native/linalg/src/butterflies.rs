//! The passes of a Fourier transform that has one row in each lane.

use crate::field::{Real, load, splats, store};
use fearless_simd::{Simd, SimdBase, SimdFloat};
use std::ops::{Add, Sub};

/// The real and the imaginary parts of one element of several rows.
pub struct Pair<S: Simd, T: Real>(pub T::Vector<S>, pub T::Vector<S>);

impl<S: Simd, T: Real> Copy for Pair<S, T> {}

impl<S: Simd, T: Real> Clone for Pair<S, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: Simd, T: Real> Add for Pair<S, T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl<S: Simd, T: Real> Sub for Pair<S, T> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1)
    }
}

impl<S: Simd, T: Real> Pair<S, T> {
    #[inline(always)]
    pub fn conjugate(self) -> Self {
        Self(self.0, -self.1)
    }

    #[inline(always)]
    fn times(self, simd: S, root: [T; 2]) -> Self {
        let [cos, sin] = splats(simd, root);
        Self(self.0.mul_sub(cos, self.1 * sin), self.0.mul_add(sin, self.1 * cos))
    }

    #[inline(always)]
    fn plus_multiple(self, factor: T::Vector<S>, other: Self) -> Self {
        Self(other.0.mul_add(factor, self.0), other.1.mul_add(factor, self.1))
    }

    /// This plus i times the other, and minus.
    #[inline(always)]
    fn beside_turned(self, other: Self) -> [Self; 2] {
        [Self(self.0 - other.1, self.1 + other.0), Self(self.0 + other.1, self.1 - other.0)]
    }
}

/// A vector of real parts and one of imaginary parts, for each element in turn.
pub struct Lanes<'a, S, T> {
    pub simd: S,
    pub data: &'a mut [T],
}

impl<S: Simd, T: Real> Lanes<'_, S, T> {
    #[inline(always)]
    pub fn get(&self, at: usize) -> Pair<S, T> {
        let lanes = T::Vector::<S>::LEN;
        let both = &self.data[2 * at * lanes..][..2 * lanes];
        Pair(load(self.simd, both, 0), load(self.simd, both, lanes))
    }

    #[inline(always)]
    pub fn set(&mut self, at: usize, pair: Pair<S, T>) {
        let lanes = T::Vector::<S>::LEN;
        let both = &mut self.data[2 * at * lanes..][..2 * lanes];
        store(pair.0, both, 0);
        store(pair.1, both, lanes);
    }

    /// Turns the transform of a real row's `n` pairs into half of its own spectrum, or back.
    #[inline(always)]
    pub fn untangle(&mut self, n: usize, roots: &[[T; 2]], scale: T, inverse: bool) {
        for (k, &root) in roots[..=n / 2].iter().enumerate() {
            let (a, b) = (self.get(k), self.get(n - k).conjugate());
            let (a, b) = (Pair(a.0 * scale, a.1 * scale), Pair(b.0 * scale, b.1 * scale));
            let [plus, minus] = (a + b).beside_turned((a - b).times(self.simd, root));
            let (own, mirrored) = if inverse { (plus, minus) } else { (minus, plus) };
            self.set(k, own);
            self.set(n - k, mirrored.conjugate());
        }
    }
}

/// For each j under `count` and q under `stride`, a butterfly of p points takes the elements
/// q + stride × (j + k × count), and gives q + stride × (p × j + k), turned by root j × k × stride.
pub struct Pass<'a, T> {
    pub roots: &'a [[T; 2]],
    /// Between the roots of the complex transform's length.
    pub step: usize,
    pub stride: usize,
    pub count: usize,
}

impl<T: Real> Pass<'_, T> {
    #[inline(always)]
    fn read<S: Simd>(&self, x: &Lanes<S, T>, [j, q]: [usize; 2], k: usize) -> Pair<S, T> {
        x.get(q + self.stride * (j + k * self.count))
    }

    #[inline(always)]
    fn write<S: Simd>(
        &self,
        y: &mut Lanes<S, T>,
        p: usize,
        [j, q]: [usize; 2],
        k: usize,
        pair: Pair<S, T>,
    ) {
        let root = j * k * self.stride * self.step;
        let pair = if j == 0 || k == 0 { pair } else { pair.times(y.simd, self.roots[root]) };
        y.set(q + self.stride * (p * j + k), pair);
    }

    #[inline(always)]
    pub fn of_two<S: Simd>(&self, x: &Lanes<S, T>, y: &mut Lanes<S, T>) {
        for j in 0..self.count {
            for at in (0..self.stride).map(|q| [j, q]) {
                let (a, b) = (self.read(x, at, 0), self.read(x, at, 1));
                self.write(y, 2, at, 0, a + b);
                self.write(y, 2, at, 1, a - b);
            }
        }
    }

    #[inline(always)]
    pub fn of_four<S: Simd>(&self, x: &Lanes<S, T>, y: &mut Lanes<S, T>, inverse: bool) {
        let [second, fourth] = if inverse { [1, 3] } else { [3, 1] };
        for j in 0..self.count {
            for at in (0..self.stride).map(|q| [j, q]) {
                let (a, c) = (self.read(x, at, 0), self.read(x, at, 2));
                let (b, d) = (self.read(x, at, second), self.read(x, at, fourth));
                let [plus, minus] = (a - c).beside_turned(b - d);
                self.write(y, 4, at, 0, (a + c) + (b + d));
                self.write(y, 4, at, 1, plus);
                self.write(y, 4, at, 2, (a + c) - (b + d));
                self.write(y, 4, at, 3, minus);
            }
        }
    }

    /// As `of_odd` for a factor of 2 × HALF + 1, in registers.
    #[inline(always)]
    pub fn of_small<S: Simd, const HALF: usize>(&self, x: &Lanes<S, T>, y: &mut Lanes<S, T>) {
        let (p, turn) = (2 * HALF + 1, self.count * self.stride * self.step);
        let [zero] = splats(x.simd, [T::zero()]);
        for j in 0..self.count {
            for at in (0..self.stride).map(|q| [j, q]) {
                let first = self.read(x, at, 0);
                let (mut total, mut parts) = (first, [[first, Pair(zero, zero)]; HALF]);
                for k in 1..=HALF {
                    let (a, b) = (self.read(x, at, k), self.read(x, at, p - k));
                    total = total + (a + b);
                    for (r, [even, odd]) in (1..).zip(&mut parts) {
                        let [cos, sin] = splats(x.simd, self.roots[r * k % p * turn]);
                        (*even, *odd) =
                            (even.plus_multiple(cos, a + b), odd.plus_multiple(sin, a - b));
                    }
                }
                self.write(y, p, at, 0, total);
                for (r, [even, odd]) in (1..).zip(parts) {
                    let [plus, minus] = even.beside_turned(odd);
                    self.write(y, p, at, r, plus);
                    self.write(y, p, at, p - r, minus);
                }
            }
        }
    }

    /// Points k and p - k have conjugate roots, so their sum takes the cosine and their difference the
    /// sine, for results r and p - r at once.
    #[inline(always)]
    pub fn of_odd<S: Simd>(
        &self,
        p: usize,
        x: &Lanes<S, T>,
        y: &mut Lanes<S, T>,
        spare: &mut Lanes<S, T>,
    ) {
        const AT_ONCE: usize = 2;
        let (turn, [zero]) = (self.count * self.stride * self.step, splats(x.simd, [T::zero()]));
        for j in 0..self.count {
            for at in (0..self.stride).map(|q| [j, q]) {
                let first = self.read(x, at, 0);
                let mut total = first;
                for k in 1..=p / 2 {
                    let (a, b) = (self.read(x, at, k), self.read(x, at, p - k));
                    spare.set(2 * k - 2, a + b);
                    spare.set(2 * k - 1, a - b);
                    total = total + (a + b);
                }
                self.write(y, p, at, 0, total);
                for lowest in (1..=p / 2).step_by(AT_ONCE) {
                    let (mut parts, mut angles) =
                        ([[first, Pair(zero, zero)]; AT_ONCE], [0; AT_ONCE]);
                    for k in 0..p / 2 {
                        let (sum, difference) = (spare.get(2 * k), spare.get(2 * k + 1));
                        for (r, ([even, odd], angle)) in
                            (lowest..).zip(parts.iter_mut().zip(&mut angles))
                        {
                            *angle += r * turn;
                            *angle = (*angle).min(angle.wrapping_sub(p * turn));
                            let [cos, sin] = splats(x.simd, self.roots[*angle]);
                            (*even, *odd) =
                                (even.plus_multiple(cos, sum), odd.plus_multiple(sin, difference));
                        }
                    }
                    for (r, [even, odd]) in (lowest..=p / 2).zip(parts) {
                        let [plus, minus] = even.beside_turned(odd);
                        self.write(y, p, at, r, plus);
                        self.write(y, p, at, p - r, minus);
                    }
                }
            }
        }
    }
}
