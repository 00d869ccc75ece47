//! The loop around the regions, and the state that it carries.

use super::inliner::{Assignable, Inliner};
use rexla_elementwise as elementwise;
use rexla_hlo::{Computation, Fusion, Instruction, Op};
use rexla_kernels::workspace;
use rexla_loops::{Base, Held};
use rexla_scheduler::parallel::Work;
use rexla_tensor::{ArrayShape, DType, Literal, OutOfMemory, Scalar, Shape};
use rexla_vector::{Access, Bounds, Buffer, Builder, Routine, Target};
use smallvec::SmallVec;

/// A call takes about 50 µs.
const WORK_OF_A_CALL: Work = 1_500_000;
const ITERATION_WORK: Work = 100;
/// Larger loops would take milliseconds to compile, and have enough to do for each step.
const MOST_INSTRUCTIONS: usize = 2_000;
/// Branches nest in the program, and are tested one after another.
const MOST_BRANCHES: usize = 16;

/// Its inputs are the arrays of the state that never change. Its outputs are the others, which it
/// updates in place, and then a predicate that says whether to call it again.
#[derive(Debug)]
pub struct WholeLoop {
    kernel: Routine,
    constants: Vec<Literal>,
    scratch_bytes: usize,
    pub updated: usize,
    pub work: Work,
}

impl WholeLoop {
    /// Gives nothing for a loop that has more than small loop nests and conditionals.
    pub fn new(instruction: &Instruction) -> Option<Self> {
        let mut constants = Vec::new();
        let is_small = instruction.regions.iter().map(|region| region.size()).sum::<usize>()
            <= MOST_INSTRUCTIONS;
        if !is_small
            || !instruction.regions.iter().all(|region| gather_constants(region, &mut constants))
        {
            return None;
        }
        let (shapes, changes) =
            (instruction.shape.leaves(), changing_leaves(&instruction.regions[1]));
        let updated = changes.iter().filter(|&&changes| changes).count();
        let (first_constant, first_output) =
            (shapes.len() - updated, shapes.len() - updated + constants.len());
        let mut inliner = Inliner {
            builder: Builder::new(first_output, updated + 2),
            target: Target::of_host(),
            constants: &constants,
            first_constant,
            first_output,
            scratch: Buffer(first_output + updated + 1),
            scratch_bytes: 0,
            work: ITERATION_WORK,
            copied_bytes: 0,
            rows: Vec::new(),
        };
        let mut buffers = [0..first_constant, first_output..first_output + updated];
        let place = |&changes: &bool| Base {
            buffer: Buffer(buffers[usize::from(changes)].next().expect("one each")),
            offset: 0,
        };
        let places: Vec<Base> = changes.iter().map(place).collect();
        inliner.whole_loop(instruction, &shapes, &places)?;

        let Inliner { builder, target, scratch_bytes, work, .. } = inliner;
        Some(Self {
            kernel: Routine::new(&builder.finish(), target),
            constants,
            scratch_bytes,
            updated,
            work: work.saturating_add(crate::kernel::margin(instruction)),
        })
    }

    fn iterations(&self) -> usize {
        (WORK_OF_A_CALL / self.work).max(1)
    }

    pub fn work_of_a_call(&self) -> Work {
        self.iterations() * self.work
    }

    pub fn run(&self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), OutOfMemory> {
        let inputs: SmallVec<[&[u8]; 8]> =
            inputs.iter().copied().chain(self.constants.iter().map(Literal::bytes)).collect();
        workspace::with(self.scratch_bytes + self.kernel.frame_bytes(), |memory| {
            let (scratch, frame) = memory.split_at_mut(self.scratch_bytes);
            let mut outputs: SmallVec<[&mut [u8]; 8]> =
                outputs.iter_mut().map(|output| &mut **output).chain([scratch]).collect();
            self.kernel.run(
                &inputs,
                &mut outputs,
                std::slice::from_ref(&(0..self.iterations())),
                frame,
            );
        })
    }
}

impl Inliner<'_> {
    fn whole_loop(
        &mut self,
        instruction: &Instruction,
        shapes: &[&ArrayShape],
        places: &[Base],
    ) -> Option<()> {
        let is_changed = |place: &Base, first_output| place.buffer.0 >= first_output;
        let first: Vec<Held> = places
            .iter()
            .zip(shapes)
            .map(|(&place, shape)| self.in_registers(Held::Memory(place), shape))
            .collect();
        let home = |(held, place): (&Held, &Base)| {
            is_changed(place, self.first_output).then(|| match held {
                Held::Scalar(Some(element)) => self.variables(element.clone()),
                _ => Assignable::Memory(*place),
            })
        };
        let homes: Vec<Option<Assignable>> = first.iter().zip(places).map(home).collect();
        let (flag, never) = (
            ArrayShape::new(DType::Pred, &[]),
            elementwise::scalar(&mut self.builder, DType::Pred, Scalar::Int(0)),
        );
        let goes_on = self.variables(never);

        self.builder.begin_loop(Bounds::Given { number: 0, limit: WORK_OF_A_CALL }, 1);
        let state = homes.iter().zip(&first).map(|(home, first)| {
            home.as_ref().map_or_else(|| first.clone(), |home| self.read(home))
        });
        let state: Vec<Held> = state.collect();
        let test = self.region(&instruction.regions[0], &state, &state, false)?.remove(0);
        self.assign(&goes_on, &test, &flag)?;
        let Held::Scalar(Some(test)) = test else { unreachable!("a condition gives a scalar") };
        let test = test.settled(&mut self.builder).values[0];
        self.builder.break_unless(test);

        let mut next = self.region(&instruction.regions[1], &state, &[], true)?;
        // What moves to another part of the state must be saved before that is written.
        for (number, shape) in shapes.iter().enumerate() {
            if matches!(next[number], Held::Memory(from) if from != places[number] && from.buffer != self.scratch && is_changed(&from, self.first_output))
            {
                let spare = self.allocate(shape.bytes());
                self.assign(&Assignable::Memory(spare), &next[number], shape)?;
                next[number] = Held::Memory(spare);
            }
        }
        for ((home, next), shape) in homes.iter().zip(&next).zip(shapes) {
            home.iter().try_for_each(|home| self.assign(home, next, shape))?;
        }
        self.builder.end_loop();

        for ((home, &place), shape) in homes.iter().zip(places).zip(shapes) {
            if let Some(variables @ Assignable::Variables(..)) = home {
                let last = self.read(variables);
                self.assign(&Assignable::Memory(place), &last, shape)?;
            }
        }
        let Held::Scalar(Some(goes_on)) = self.read(&goes_on) else {
            unreachable!("it is a scalar")
        };
        elementwise::store(
            &mut self.builder,
            &goes_on,
            &Access::at(Buffer(self.scratch.0 - 1), 0),
            false,
        );
        Some(())
    }
}

/// Lists the constants that are not scalars. Gives false at an op that cannot be in the program.
fn gather_constants(graph: &Computation, constants: &mut Vec<Literal>) -> bool {
    graph.instructions().all(|(_, instruction)| match &instruction.op {
        Op::Constant(literal) => {
            if literal.shape().count() != 1 && !constants.contains(literal) {
                constants.push(literal.clone());
            }
            true
        }
        Op::Conditional => {
            instruction.regions.len() <= MOST_BRANCHES
                && instruction.regions.iter().all(|region| gather_constants(region, constants))
        }
        op => matches!(
            op,
            Op::Parameter { .. }
                | Op::Tuple
                | Op::GetTupleElement(_)
                | Op::Reshape(_)
                | Op::Fusion(Fusion::Loop)
        ),
    })
}

/// For each array of a loop's state, whether its body does more than hand it on.
pub fn changing_leaves(body: &Computation) -> Vec<bool> {
    let root = &body[body.root()];
    let Shape::Tuple(elements) = &root.shape else { return vec![true; root.shape.leaves().len()] };
    elements
        .iter()
        .enumerate()
        .flat_map(|(index, shape)| vec![!body.hands_on(index); shape.leaves().len()])
        .collect()
}
