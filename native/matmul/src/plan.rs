//! All that is settled about a matmul before it runs.

use crate::encoding::Encoding;
use crate::microkernel::Microkernel;
use crate::operand::{COLUMN_GRANULE, Operand, Source};
use crate::strategy::{Problem, Strategy};
use rexla_scheduler::parallel::Work;

/// What a multiply-add of two vectors counts for.
const WORK_PER_VECTOR: Work = 5;

#[derive(Debug)]
pub struct Plan {
    pub batch: usize,
    /// `[m, k, n]`. None is zero.
    pub sizes: [usize; 3],
    pub left: Operand,
    pub right: Operand,
    pub encoding: Encoding,
    pub kernel: Microkernel,
    pub strategy: Strategy,
}

impl Plan {
    pub fn new(left: Operand, right: Operand) -> Self {
        let (batch, k) = (left.matrices.batch.count(), left.matrices.inner.count());
        assert!(batch == right.matrices.batch.count() && k == right.matrices.inner.count());
        let sizes = [left.matrices.lines.count(), k, right.matrices.lines.count()];
        let (encoding, kernel) =
            Encoding::choose([left.dtype, right.dtype]).expect("a microkernel takes these types");
        let is_symmetric = left.matrices.axes() == right.matrices.axes()
            && matches!((&left.source, &right.source), (Source::Input(a), Source::Input(b)) if a == b);
        let problem = Problem {
            batch,
            sizes,
            left: &left,
            right: &right,
            is_symmetric,
            encoding,
            kernel: &kernel,
        };
        let strategy = problem.strategy();
        Self { batch, sizes, left, right, encoding, kernel, strategy }
    }

    /// The bytes of an element of the result.
    #[inline]
    pub fn element(&self) -> usize {
        self.kernel.cell() * self.encoding.cells()
    }

    /// Of the whole batch.
    #[inline]
    pub fn result_bytes(&self) -> usize {
        [self.batch, self.sizes[0], self.sizes[2]]
            .into_iter()
            .fold(self.element(), usize::saturating_mul)
    }

    /// The columns of a panel.
    #[inline]
    pub fn panel(&self) -> usize {
        self.strategy.vectors * self.kernel.lanes() / self.encoding.cells()
    }

    /// Tasks start at multiples of so many columns.
    #[inline]
    pub fn granule(&self) -> usize {
        self.panel().next_multiple_of(COLUMN_GRANULE)
    }

    pub fn work(&self) -> Work {
        let [m, k, n] = self.sizes;
        let vectors = (n * self.encoding.cells()).div_ceil(self.kernel.lanes());
        let arithmetic = [m, self.encoding.depth(k), vectors]
            .into_iter()
            .fold(WORK_PER_VECTOR, Work::saturating_mul);
        let reading = k.saturating_mul(m + n).saturating_mul(self.element());
        let multiplying = arithmetic.saturating_add(reading).saturating_mul(self.batch);
        [&self.left, &self.right]
            .map(Operand::work)
            .into_iter()
            .fold(multiplying, Work::saturating_add)
    }

    /// For people.
    pub fn operands(&self) -> String {
        let Self { batch, sizes: [m, k, n], .. } = self;
        let [left, right] = [&self.left, &self.right].map(|operand| match operand.source {
            Source::Input(_) => operand.dtype.to_string(),
            Source::Computed(_) => format!("computed {}", operand.dtype),
        });
        format!("{batch} of {left}[{m},{k}] by {right}[{k},{n}]")
    }
}
