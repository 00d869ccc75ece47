//! Steps through a plan. Arguments are only ever read, and are lent again on each resumption,
//! since the caller's memory may have moved in between.

use crate::kernel::Kernel;
use crate::plan::{Action, Plan, Service, Slot, Step, Written};
use crate::value::{ResultBuffer, Value};
use crate::{Executable, RunError};
use rexla_kernels::movement::read_index;
use rexla_kernels::parallel::Work;
use rexla_tensor::{ArrayShape, OutOfMemory, packing};
use smallvec::SmallVec;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Reading the clock after every small step would slow scalar loops.
const WORK_BETWEEN_CLOCK_READS: Work = 1_000_000;

pub enum Progress<B> {
    /// One output for each array of the result, depth first.
    Finished(Vec<Output<B>>),
    Suspended(Run<B>),
    /// The run waits for the host, and goes on after [`Run::answer`].
    Calling {
        run: Run<B>,
        service: Service,
        sent: Vec<Output<B>>,
    },
}

/// A result's bytes, with sub-byte elements packed.
pub enum Output<B> {
    /// An argument, unchanged.
    Argument(usize),
    Small(SmallVec<[u8; 64]>),
    Buffer(B),
}

pub struct Run<B> {
    executable: Arc<Executable>,
    slots: Vec<Value<B>>,
    /// Nothing until the arguments have been taken in.
    next: Option<usize>,
}

impl<B: ResultBuffer> Run<B> {
    pub fn new(executable: Arc<Executable>) -> Self {
        Self { executable, slots: Vec::new(), next: None }
    }

    /// Goes on until the end, or until the first step that ends after `time_slice`.
    ///
    /// Each call takes the same `arguments`: one for each array of the parameters, depth first,
    /// with sub-byte elements packed.
    pub fn resume(
        mut self,
        arguments: &[&[u8]],
        time_slice: Option<Duration>,
    ) -> Result<Progress<B>, RunError> {
        let plan = &self.executable.plan;
        check_arguments(&plan.parameters, arguments)?;
        if self.next.is_none() {
            self.slots =
                initial_slots(plan, arguments).map_err(RunError::allocating("an argument"))?;
        }
        let mut state = State { slots: &mut self.slots, arguments };
        let deadline = time_slice.map(|slice| Instant::now() + slice);
        let (mut next, mut unclocked) = (self.next.unwrap_or(0), 0);

        while let Some(step) = plan.steps.get(next) {
            if let Action::HostCall { service, sent, .. } = &step.action {
                // The slots keep their values, so the host gets copies.
                let values = step.reads.iter().map(|&slot| state.slots[slot].clone()).zip(sent);
                let sent = values.map(|(value, shape)| output(value, shape, arguments));
                let sent =
                    sent.collect::<Result<_, _>>().map_err(RunError::allocating("the host"))?;
                let service = service.clone();
                self.next = Some(next);
                return Ok(Progress::Calling { run: self, service, sent });
            }
            next = state.step(step).map_err(RunError::allocating(step.name))?.unwrap_or(next + 1);
            unclocked = step.work.saturating_add(unclocked);
            if unclocked >= WORK_BETWEEN_CLOCK_READS && next < plan.steps.len() {
                if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    self.next = Some(next);
                    return Ok(Progress::Suspended(self));
                }
                unclocked = 0;
            }
        }
        state.outputs(plan).map(Progress::Finished).map_err(RunError::allocating("a result"))
    }

    /// Gives a run that is [calling](Progress::Calling) what the host's function returned.
    pub fn answer(&mut self, values: &[&[u8]]) -> Result<(), RunError> {
        let step = self.next.map(|next| &self.executable.plan.steps[next]);
        let Some(step @ Step { action: Action::HostCall { returned, .. }, .. }) = step else {
            return Err(RunError::NotCalling);
        };
        check_arguments(returned, values)?;
        step.releases.iter().for_each(|&slot| self.slots[slot] = Value::Empty);
        for ((written, shape), data) in step.writes.iter().zip(returned).zip(values) {
            let value = unpacked(shape, data, written.is_result);
            self.slots[written.slot] =
                value.map_err(RunError::allocating("a value from the host"))?;
        }
        self.next = self.next.map(|next| next + 1);
        Ok(())
    }
}

fn check_arguments(expected: &[ArrayShape], arguments: &[&[u8]]) -> Result<(), RunError> {
    if arguments.len() != expected.len() {
        return Err(RunError::ArgumentCount { expected: expected.len(), got: arguments.len() });
    }
    for (index, (shape, argument)) in expected.iter().zip(arguments).enumerate() {
        if argument.len() != shape.packed_bytes() {
            return Err(RunError::ArgumentSize {
                index,
                shape: shape.clone(),
                got: argument.len(),
            });
        }
    }
    Ok(())
}

fn initial_slots<B: ResultBuffer>(
    plan: &Plan,
    arguments: &[&[u8]],
) -> Result<Vec<Value<B>>, OutOfMemory> {
    let mut slots = Vec::with_capacity(plan.slots);
    for (index, (shape, argument)) in plan.parameters.iter().zip(arguments).enumerate() {
        let is_aligned = argument.as_ptr().addr() & (shape.dtype.alignment() - 1) == 0;
        slots.push(match is_aligned && !shape.dtype.is_sub_byte() {
            true => Value::Argument(index),
            false => unpacked(shape, argument, false)?,
        });
    }
    slots.resize_with(plan.slots, || Value::Empty);
    for (slot, literal) in &plan.constants {
        slots[*slot] = Value::Constant(literal.clone());
    }
    Ok(slots)
}

fn unpacked<B: ResultBuffer>(
    shape: &ArrayShape,
    data: &[u8],
    is_result: bool,
) -> Result<Value<B>, OutOfMemory> {
    filled(shape.bytes(), is_result, |out| packing::unpack(shape.dtype, data, out))
}

fn filled<B: ResultBuffer>(
    bytes: usize,
    is_result: bool,
    fill: impl FnOnce(&mut [u8]),
) -> Result<Value<B>, OutOfMemory> {
    let mut value = Value::allocate(bytes, is_result)?;
    fill(value.bytes_mut().expect("a new value is not shared"));
    Ok(value)
}

struct State<'a, B> {
    slots: &'a mut [Value<B>],
    arguments: &'a [&'a [u8]],
}

impl<B: ResultBuffer> State<'_, B> {
    fn bytes(&self, slot: Slot) -> &[u8] {
        self.slots[slot].bytes(self.arguments)
    }

    /// Gives the step to jump to, if it is not the next.
    fn step(&mut self, step: &Step) -> Result<Option<usize>, OutOfMemory> {
        let mut results: SmallVec<[Value<B>; 4]> = SmallVec::new();
        let mut jump = None;
        match &step.action {
            Action::Compute(kernel) => self.compute(kernel, step, &mut results)?,
            Action::Transfer => {
                results.extend(step.reads.iter().map(|&slot| self.slots[slot].clone()))
            }
            Action::HostCall { .. } => unreachable!("the run pauses instead"),
            Action::Jump(target) => jump = Some(*target),
            Action::Branch { dtype, targets } => {
                let selector = read_index(*dtype, self.bytes(step.reads[0]), 0);
                let chosen = usize::try_from(selector).ok().and_then(|index| targets.get(index));
                jump = chosen.or(targets.last()).copied();
            }
        }
        // A transfer may write the very slots that it releases.
        step.releases.iter().for_each(|&slot| self.slots[slot] = Value::Empty);
        step.writes
            .iter()
            .zip(results)
            .for_each(|(written, value)| self.slots[written.slot] = value);
        Ok(jump)
    }

    fn compute(
        &mut self,
        kernel: &Kernel,
        step: &Step,
        results: &mut SmallVec<[Value<B>; 4]>,
    ) -> Result<(), OutOfMemory> {
        let mut reads = &step.reads[..];
        if kernel.updates_first_operand() {
            results.push(self.writable(step, &step.writes[0])?);
            reads = &reads[1..];
        } else {
            for written in &step.writes {
                results.push(Value::allocate(written.bytes, written.is_result)?);
            }
        }
        let inputs: SmallVec<[&[u8]; 8]> = reads.iter().map(|&slot| self.bytes(slot)).collect();
        let outputs = results.iter_mut().map(|value| value.bytes_mut().expect("it is not shared"));
        kernel.run(&inputs, &mut outputs.collect::<SmallVec<[_; 4]>>())
    }

    /// The step's first operand itself if nothing else will see it again, or else a copy.
    fn writable(&mut self, step: &Step, written: &Written) -> Result<Value<B>, OutOfMemory> {
        let slot = step.reads[0];
        let is_last_use = step.releases.contains(&slot) && !step.reads[1..].contains(&slot);
        if is_last_use && self.slots[slot].bytes_mut().is_some() {
            return Ok(self.slots[slot].take());
        }
        filled(written.bytes, written.is_result, |out| out.copy_from_slice(self.bytes(slot)))
    }

    fn outputs(&mut self, plan: &Plan) -> Result<Vec<Output<B>>, OutOfMemory> {
        let values: SmallVec<[_; 4]> =
            plan.results.iter().map(|(slot, _)| self.slots[*slot].clone()).collect();
        self.slots.fill_with(|| Value::Empty);
        let results = values.into_iter().zip(&plan.results);
        results.map(|(value, (_, shape))| output(value, shape, self.arguments)).collect()
    }
}

fn output<B: ResultBuffer>(
    mut value: Value<B>,
    shape: &ArrayShape,
    arguments: &[&[u8]],
) -> Result<Output<B>, OutOfMemory> {
    if !shape.dtype.is_sub_byte() {
        match value {
            Value::Argument(index) => return Ok(Output::Argument(index)),
            Value::Small { .. } => {
                return Ok(Output::Small(SmallVec::from_slice(value.bytes(&[]))));
            }
            Value::Result(shared) => match Arc::try_unwrap(shared) {
                Ok(buffer) => return Ok(Output::Buffer(buffer)),
                Err(shared) => value = Value::Result(shared),
            },
            _ => {}
        }
    }
    let mut buffer = B::allocate(shape.packed_bytes())?;
    packing::pack(shape.dtype, value.bytes(arguments), &mut buffer);
    Ok(Output::Buffer(buffer))
}
