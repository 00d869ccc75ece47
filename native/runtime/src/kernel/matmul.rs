//! The kernel of a matmul fusion: one matmul, what leads to its operands, and its epilogue.

use rexla_hlo::{Builder, Computation, Id, Op, ScaledDot};
use rexla_loops::{LoopKernel, Nest};
use rexla_matmul::{Attention, Format, Matmul, Operand, ScaledMatmul, Source, Stage, Winograd};
use rexla_matmul::{Packer, SharedPanels};
use rexla_matmul::{multiplies_narrow_integers, reads_bf16_pairs, reads_narrow, takes_scales};
use rexla_passes::{MatmulOperand, winograd_images};
use rexla_scheduler::parallel::Work;
use rexla_tensor::{DType, Destination, OutOfMemory};
use rexla_vector::Target;
use smallvec::SmallVec;
use std::fmt;

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "each is behind an `Arc`")]
pub enum MatmulKernel {
    Plain(Matmul),
    Scaled(ScaledMatmul),
    Winograd(Winograd),
}

impl MatmulKernel {
    pub fn new(body: &Computation, is_cold: bool) -> Self {
        let (id, epilogue) =
            (matmul_of(body), LoopKernel::new(&Nest::new(body), Target::of_host()));
        let array = |position: usize| body[body[id].operands[position]].array();
        let input = |position: usize| match body[body[id].operands[position]].op {
            Op::Parameter { index, .. } => index,
            _ => unreachable!("what is not read in blocks is in memory"),
        };
        match &body[id].op {
            &Op::ScaledDot(ScaledDot { is_transposed, nibbles, high_bits, offset }) => {
                let sizes = [array(0).dims[0], array(0).dims[1], array(3).dims[1]];
                // A sub-byte element that has a byte of its own is that s8.
                let format = Format {
                    dtype: nibbles.unwrap_or(DType::S8),
                    is_transposed,
                    high_bits,
                    offset,
                    has_float_rows: array(0).dtype == DType::F32,
                };
                let positions = (0..3).chain(4..body[id].operands.len()).map(input).collect();
                let mut scales = MatmulOperand::new(body, id, ScaledDot::WEIGHT_SCALES);
                if let Some(narrow) = before_convert(body, scales.array)
                    && takes_scales(body[narrow].array().dtype, &scales.matrices)
                {
                    scales.array = narrow;
                }
                let scales = operand(body, scales);
                Self::Scaled(ScaledMatmul::new(sizes, format, positions, scales, epilogue))
            }
            Op::Convolution(spec) => {
                let images = winograd_images([array(0), array(1), body[id].array()], spec);
                let images = images.expect("no other convolution is canonical");
                Self::Winograd(Winograd::new(images, [0, 1].map(input), epilogue))
            }
            _ => {
                let [left, right] = operands(body, id);
                Self::Plain(Matmul::new(left, right, epilogue, is_cold))
            }
        }
    }

    pub fn work(&self) -> Work {
        match self {
            Self::Plain(matmul) => matmul.work(),
            Self::Scaled(matmul) => matmul.work(),
            Self::Winograd(winograd) => winograd.work(),
        }
    }

    pub fn epilogue(&self) -> &LoopKernel {
        match self {
            Self::Plain(matmul) => &matmul.epilogue,
            Self::Scaled(matmul) => &matmul.epilogue,
            Self::Winograd(winograd) => &winograd.epilogue,
        }
    }

    pub fn packer(&self, threads: usize) -> Option<Packer<'_>> {
        match self {
            Self::Plain(matmul) => matmul.packer(threads),
            Self::Scaled(_) => None,
            Self::Winograd(winograd) => winograd.packer(threads),
        }
    }

    /// `packed` is from its [`packer`](Self::packer).
    pub fn run(
        &self,
        inputs: &[&[u8]],
        outputs: &mut [Destination],
        packed: Option<SharedPanels>,
    ) -> Result<(), OutOfMemory> {
        match self {
            Self::Plain(matmul) => matmul.run(inputs, outputs, packed),
            Self::Scaled(matmul) => matmul.run(inputs, outputs),
            Self::Winograd(winograd) => winograd.run(inputs, outputs, packed),
        }
    }
}

impl fmt::Display for MatmulKernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(matmul) => matmul.fmt(f),
            Self::Scaled(matmul) => matmul.fmt(f),
            Self::Winograd(winograd) => winograd.fmt(f),
        }
    }
}

/// An attention fusion: two matmul fusions, whose operands are its own in order, but for the scores.
#[derive(Debug)]
pub struct AttentionKernel {
    pub attention: Attention,
    /// How many operands the first has, and where the scores are among the second's.
    first_inputs: usize,
    scores_position: usize,
}

impl AttentionKernel {
    pub fn new(body: &Computation) -> Self {
        let mut fusions =
            body.instructions().map(|(_, own)| own).filter(|own| matches!(own.op, Op::Fusion(_)));
        let [first, second] = [(); 2].map(|()| fusions.next().expect("it has two matmuls"));
        let stage = |body: &Computation, epilogue: Nest| {
            let [left, right] = operands(body, matmul_of(body));
            Stage::new(left, right, LoopKernel::new(&epilogue, Target::of_host()))
        };
        let softmax =
            Nest::new(&first.regions[0]).into_fed_operand().expect("the fusion pass saw to it");
        let (scores, values) = (
            stage(&first.regions[0], softmax),
            stage(&second.regions[0], Nest::new(&second.regions[0])),
        );
        let is_scores = |&operand: &Id| !matches!(body[operand].op, Op::Parameter { .. });
        let scores_position =
            second.operands.iter().position(is_scores).expect("it takes the scores");
        Self {
            attention: Attention::new(scores, values),
            first_inputs: first.operands.len(),
            scores_position,
        }
    }

    pub fn run(&self, inputs: &[&[u8]], outputs: &mut [Destination]) -> Result<(), OutOfMemory> {
        let (first, others) = inputs.split_at(self.first_inputs);
        let mut second = SmallVec::<[&[u8]; 8]>::from_slice(others);
        second.insert(self.scores_position, &[]);
        self.attention.run([first, &second], outputs)
    }
}

fn matmul_of(body: &Computation) -> Id {
    body.instructions().find(|(_, own)| own.op.is_matmul()).expect("a matmul fusion has one").0
}

fn operands(body: &Computation, matmul: Id) -> [Operand; 2] {
    let mut operands = [0, 1].map(|side| MatmulOperand::new(body, matmul, side));
    let dims = &body[matmul].array().dims;
    let rows = dims[dims.len() - 2];
    if let [Some(left), Some(right)] =
        operands.each_ref().map(|own| before_convert(body, own.array))
        && match (body[matmul].array().dtype, [left, right].map(|id| body[id].array().dtype)) {
            (DType::S32 | DType::U32, types) => multiplies_narrow_integers(types),
            (DType::F32, [DType::BF16, DType::BF16]) => {
                reads_bf16_pairs(&operands[0].matrices, &operands[1].matrices)
            }
            _ => false,
        }
    {
        (operands[0].array, operands[1].array) = (left, right);
    } else if let Some(narrow) = before_convert(body, operands[1].array)
        && body[matmul].array().dtype == DType::F32
        && matches!(body[narrow].op, Op::Parameter { .. } | Op::Reshape(_))
        && reads_narrow(body[narrow].array().dtype, &operands[1].matrices, rows)
    {
        operands[1].array = narrow;
    }
    operands.map(|own| operand(body, own))
}

fn operand(body: &Computation, MatmulOperand { array, matrices, .. }: MatmulOperand) -> Operand {
    let source = source(body, array, matrices.granule());
    Operand { dtype: body[array].array().dtype, source, matrices }
}

fn before_convert(body: &Computation, array: Id) -> Option<Id> {
    matches!(body[array].op, Op::Convert(_)).then(|| body[array].operands[0])
}

fn source(body: &Computation, mut array: Id, granule: usize) -> Source {
    while let Op::Reshape(_) = body[array].op {
        array = body[array].operands[0];
    }
    if let Op::Parameter { index, .. } = body[array].op {
        return Source::Input(index);
    }
    // The same body, with the array as its result.
    let mut builder = Builder::new(body.name());
    for (_, own) in body.instructions() {
        builder
            .add_with_regions(own.op.clone(), &own.operands, own.regions.clone())
            .expect("it is a copy");
    }
    let nest = Nest::new(&builder.build(array).expect("it is a part")).into_operand(granule);
    Source::Computed(Box::new(LoopKernel::new(&nest, Target::of_host())))
}
