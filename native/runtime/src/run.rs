//! Steps through a plan. Arguments are only ever read, and are lent again on each resumption,
//! since the caller's memory may have moved in between.

use crate::kernel::Kernel;
use crate::plan::{Action, Plan, Service, Slot, Step, Written};
use crate::profile::Meter;
use crate::slots::Slots;
use crate::value::{ResultBuffer, Value};
use crate::{Executable, FailedCheck, RunError};
use rexla_kernels::movement::read_index;
use rexla_kernels::parallel::Work;
use rexla_tensor::{ArrayShape, DType, OutOfMemory, packing};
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
    slots: Slots<B>,
    /// Nothing until the arguments have been taken in.
    next: Option<usize>,
    /// Only while a profile is being recorded.
    meter: Option<Box<Meter>>,
}

impl<B: ResultBuffer> Run<B> {
    pub fn new(executable: Arc<Executable>) -> Self {
        Self { executable, slots: Slots::empty(), next: None, meter: None }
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
            self.meter = Meter::start(&self.executable);
            self.slots =
                Slots::new(plan, arguments).map_err(RunError::allocating("an argument"))?;
        }
        self.meter.iter_mut().for_each(|meter| meter.resume());
        let mut state = State { slots: &mut self.slots, arguments };
        let deadline = time_slice.map(|slice| Instant::now() + slice);
        let (mut next, mut unclocked) = (self.next.unwrap_or(0), 0);

        while let Some(step) = plan.steps.get(next) {
            if let Action::HostCall { service, sent, .. } = &step.action {
                // The slots keep their values, so the host gets copies.
                let values =
                    step.reads.iter().map(|&slot| state.slots.values[slot].clone()).zip(sent);
                let sent = values.map(|(value, shape)| output(value, shape, arguments));
                let sent =
                    sent.collect::<Result<_, _>>().map_err(RunError::allocating("the host"))?;
                let service = service.clone();
                self.next = Some(next);
                return Ok(Progress::Calling { run: self, service, sent });
            }
            let jump = state.step(step)?;
            if let Some(meter) = &mut self.meter {
                meter.charge(next, state.slots.memory.peak);
            }
            next = jump.unwrap_or(next + 1);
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
        self.slots.release(&step.releases);
        for ((written, shape), data) in step.writes.iter().zip(returned).zip(values) {
            let value = self.slots.memory.unpacked(shape, data, written.is_result);
            self.slots
                .set(written.slot, value.map_err(RunError::allocating("a value from the host"))?);
        }
        if let (Some(meter), Some(step)) = (&mut self.meter, self.next) {
            meter.charge(step, self.slots.memory.peak);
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

struct State<'a, B> {
    slots: &'a mut Slots<B>,
    arguments: &'a [&'a [u8]],
}

impl<B: ResultBuffer> State<'_, B> {
    fn bytes(&self, slot: Slot) -> &[u8] {
        self.slots.values[slot].bytes(self.arguments)
    }

    /// Gives the step to jump to, if it is not the next.
    fn step(&mut self, step: &Step) -> Result<Option<usize>, RunError> {
        let mut results: SmallVec<[Value<B>; 4]> = SmallVec::new();
        let mut jump = None;
        match &step.action {
            Action::Compute(kernel) => {
                self.compute(kernel, step, &mut results).map_err(RunError::allocating(step.name))?
            }
            Action::Transfer => {
                results.extend(step.reads.iter().map(|&slot| self.slots.values[slot].clone()))
            }
            Action::HostCall { .. } => unreachable!("the run pauses instead"),
            Action::Assert(failure) if self.bytes(step.reads[0]) != [0] => {
                let got =
                    step.reads.get(1).map(|&slot| read_index(DType::S64, self.bytes(slot), 0));
                return Err(RunError::Check(Box::new(FailedCheck { got, ..(**failure).clone() })));
            }
            Action::Assert(_) => {}
            Action::Jump(target) => jump = Some(*target),
            Action::Branch { dtype, targets } => {
                let selector = read_index(*dtype, self.bytes(step.reads[0]), 0);
                let chosen = usize::try_from(selector).ok().and_then(|index| targets.get(index));
                jump = chosen.or(targets.last()).copied();
            }
        }
        // A transfer may write the very slots that it releases.
        self.slots.release(&step.releases);
        step.writes
            .iter()
            .zip(results)
            .for_each(|(written, value)| self.slots.set(written.slot, value));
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
                results.push(self.slots.memory.allocate(written.bytes, written.is_result)?);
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
        let Slots { values, memory } = self.slots;
        if is_last_use && values[slot].bytes_mut().is_some() {
            return Ok(values[slot].take());
        }
        let old = values[slot].bytes(self.arguments);
        memory.filled(written.bytes, written.is_result, |out| out.copy_from_slice(old))
    }

    fn outputs(&mut self, plan: &Plan) -> Result<Vec<Output<B>>, OutOfMemory> {
        let values: SmallVec<[_; 4]> =
            plan.results.iter().map(|(slot, _)| self.slots.values[*slot].clone()).collect();
        self.slots.values.clear();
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
