//! The kernel of a matmul fusion: one dot, what leads to its operands, and its epilogue.

use rexla_hlo::{Builder, Computation, Id, Op};
use rexla_loops::{LoopKernel, Nest};
use rexla_matmul::{Attention, Matmul, Operand, Source, Stage, multiplies_narrow_integers};
use rexla_passes::MatmulOperand;
use rexla_tensor::{DType, Destination, OutOfMemory};
use rexla_vector::Target;
use smallvec::SmallVec;

pub fn matmul(body: &Computation) -> Matmul {
    let [left, right] = operands(body);
    Matmul::new(left, right, LoopKernel::new(&Nest::new(body), Target::of_host()))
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
            let [left, right] = operands(body);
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

fn operands(body: &Computation) -> [Operand; 2] {
    let dot = body.instructions().find(|(_, instruction)| matches!(instruction.op, Op::Dot(_)));
    let (dot, _) = dot.expect("a matmul fusion has a dot");
    let mut operands = [0, 1].map(|side| MatmulOperand::new(body, dot, side));
    if let [Some(left), Some(right)] =
        operands.each_ref().map(|own| before_widening(body, own.array))
        && multiplies_narrow_integers([left, right].map(|id| body[id].array().dtype))
    {
        (operands[0].array, operands[1].array) = (left, right);
    }
    operands.map(|MatmulOperand { array, matrices, .. }| {
        let source = source(body, array, matrices.granule());
        Operand { dtype: body[array].array().dtype, source, matrices }
    })
}

fn before_widening(body: &Computation, array: Id) -> Option<Id> {
    matches!(body[array].op, Op::Convert(DType::S32 | DType::U32)).then(|| body[array].operands[0])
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
