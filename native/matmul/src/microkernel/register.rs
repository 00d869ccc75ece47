//! What a microkernel asks of an instruction set.

use bytemuck::Pod;

/// A vector of *cells*. A cell is one number of 4 or 8 bytes, or several narrow integers that
/// follow one another along the inner axis.
///
/// # Safety
/// Every function needs the processor to have the register's instructions.
pub trait Register: Copy {
    type Cell: Pod;
    /// A cell of the right operand, which may be narrower in memory.
    type Right: Pod;
    const LANES: usize = size_of::<Self>() / size_of::<Self::Cell>();
    /// How many the processor has.
    const COUNT: usize;

    unsafe fn splat(cell: Self::Cell) -> Self;
    /// Adds the products of each lane's cells.
    unsafe fn multiply_add(self, left: Self, right: Self) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    /// Of all the lanes.
    unsafe fn sum(self) -> Self::Cell;

    unsafe fn load_right(from: *const Self::Right) -> Self;
    /// Reads only so many lanes, and zeroes the others.
    unsafe fn load_first(from: *const Self::Cell, lanes: usize) -> Self;
    unsafe fn store_first(self, to: *mut Self::Cell, lanes: usize);
}

/// A loop of up to 8 iterations that is always unrolled. One that is not would keep the arrays that
/// it indexes on the stack.
macro_rules! each {
    ($index:ident < $count:expr => $body:expr) => {
        each!(@ $index, $count, $body, 0 1 2 3 4 5 6 7)
    };
    (@ $index:ident, $count:expr, $body:expr, $($number:literal)*) => {{
        $(if const { $number < $count } {
            let $index = std::convert::identity::<usize>($number);
            $body;
        })*
    }};
}

pub(crate) use each;
