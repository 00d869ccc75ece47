//! Steps through a plan. Arguments are only ever read, and are lent again on each resumption,
//! since the caller's memory may have moved in between.

use crate::buffers::{Given, ResultBuffer};
use crate::early_packing::EarlyPacking;
use crate::plan::{Action, Plan, Service, SlotLayout, Step, work_of};
use crate::profile::Meter;
use crate::step::{out_of_memory, perform};
use crate::storage::{Output, Storage};
use crate::warming::Warmer;
use crate::{Executable, RunError};
use rexla_scheduler::parallel::Work;
use rexla_scheduler::{checkpoint, renew};
use rexla_tensor::{ArrayShape, memory};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Reading the clock after every small step would slow small loops.
const WORK_BETWEEN_CLOCK_READS: Work = 1_000_000;

const MOST_PREPARED: usize = 64;
const PREPARED_BYTES: usize = 64 << 20;

/// How far a run may go before it is suspended.
#[derive(Clone, Copy)]
pub struct TimeSlice {
    /// It stops after the first step that ends later, unless the scheduler [renews](renew) it.
    pub time: Option<Duration>,
    /// It stops before a step of more work.
    pub longest_step: Work,
}

impl TimeSlice {
    pub const UNLIMITED: Self = Self { time: None, longest_step: Work::MAX };
}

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

pub struct Run<B> {
    executable: Arc<Executable>,
    /// Nothing until the arguments have been taken in.
    storage: Option<Box<Storage<B>>>,
    /// Memory for results, by size, until there is storage to keep it.
    prepared: Vec<(usize, B)>,
    /// The next step.
    position: usize,
    /// Whether that waits for an answer.
    is_waiting: bool,
    /// Only while a profile is being recorded.
    meter: Option<Box<Meter>>,
}

impl<B: ResultBuffer> Run<B> {
    pub fn new(executable: Arc<Executable>) -> Self {
        Self {
            executable,
            storage: None,
            prepared: Vec::new(),
            position: 0,
            is_waiting: false,
            meter: None,
        }
    }

    pub fn executable(&self) -> &Executable {
        &self.executable
    }

    /// Allocates the results now, on this thread, if the run has not begun and that is cheap. It is
    /// for an allocator that reuses memory soonest on the thread that frees it.
    pub fn prepare_results(&mut self) {
        let plan = &self.executable.plan;
        let is_roomy = memory::reserved() < memory::limit() / 8;
        if self.storage.is_some() || plan.results.len() > MOST_PREPARED || !is_roomy {
            return;
        }
        let mut room = PREPARED_BYTES.min(memory::limit() / 8);
        for &(slot, _) in plan.results.iter().filter(|(slot, _)| *slot >= plan.parameters.len()) {
            let SlotLayout { bytes, register: None, .. } = plan.places[slot] else { continue };
            let Some(left) = room.checked_sub(bytes) else { continue };
            self.prepared.extend(B::allocate(bytes).ok().map(|buffer| (bytes, buffer)));
            room = left;
        }
    }

    /// The work of the next step.
    pub fn pending_work(&self) -> Work {
        self.plan().steps.get(self.position).map_or(0, |step| step.work)
    }

    /// The work of the largest step among those that begin very soon.
    pub fn imminent_work(&self) -> Work {
        match self.position + usize::from(self.is_waiting) {
            0 => self.plan().first_work,
            position => self.plan().imminent_work(position),
        }
    }

    fn plan(&self) -> &Plan {
        self.executable.plan(self.meter.is_some())
    }

    /// Goes on until the end, or that of the time slice.
    ///
    /// Each call takes the same `arguments`: one for each array of the parameters, depth first,
    /// with sub-byte elements packed.
    pub fn resume(
        self,
        arguments: &[&[u8]],
        time_slice: TimeSlice,
    ) -> Result<Progress<B>, RunError> {
        let Some(weights) = self.executable.weights.clone() else {
            return self.advance(arguments, time_slice);
        };
        let (executable, since) = (Arc::clone(&self.executable), Instant::now());
        let progress = self.advance(arguments, time_slice)?;
        let constants = executable.plan.constants.iter().map(|(_, own)| own.bytes());
        weights.note(arguments.iter().copied().chain(constants), since.elapsed());
        if let Progress::Finished(_) = progress {
            weights.move_in_a_gap();
        }
        Ok(progress)
    }

    fn advance(
        mut self,
        arguments: &[&[u8]],
        time_slice: TimeSlice,
    ) -> Result<Progress<B>, RunError> {
        let Plan { parameters, argument_bytes, .. } = &self.executable.plan;
        check_arguments(parameters, argument_bytes.iter().copied(), arguments)?;
        if self.storage.is_none() {
            self.meter = Meter::start(&self.executable);
        }
        let plan = self.executable.plan(self.meter.is_some());
        let given = Given { plan, arguments };
        let storage = match &mut self.storage {
            Some(storage) => storage,
            none => none.insert(Storage::new(given).map_err(RunError::allocating("an argument"))?),
        };
        if !self.prepared.is_empty() {
            storage.provide(std::mem::take(&mut self.prepared));
        }
        self.meter.iter_mut().for_each(|meter| meter.resume());
        let end_of_slice = || time_slice.time.map(|slice| Instant::now() + slice);
        let (mut deadline, mut unclocked) = (end_of_slice(), 0);
        let mut early = EarlyPacking::new(&self.executable, given, time_slice.longest_step);
        let mut warmer = Warmer::new(self.position);
        self.is_waiting = false;

        while let Some(step) = plan.steps.get(self.position) {
            if let Action::HostCall { service, sent, .. } = &step.action {
                let sent = step
                    .reads
                    .iter()
                    .zip(sent)
                    .map(|(&slot, shape)| storage.output(given, slot, shape));
                let sent =
                    sent.collect::<Result<_, _>>().map_err(RunError::allocating("the host"))?;
                let service = service.clone();
                self.is_waiting = true;
                return Ok(Progress::Calling { run: self, service, sent });
            }
            if step.work > time_slice.longest_step {
                return Ok(self.suspend());
            }
            if plan.has_weights {
                warmer.look_past(self.position, given, storage);
            }
            // A profile gives each step a time of its own.
            let together = plan.side_by_side(self.position, time_slice.longest_step);
            let work = if let Some(steps) = together.filter(|_| self.meter.is_none()) {
                let _expected = storage.expect(given, &steps[steps.len() - 1]);
                storage.compute_together(given, steps).map_err(|(position, source)| {
                    out_of_memory(&self.executable, plan, &steps[position], source)
                })?;
                self.position += steps.len();
                work_of(steps)
            } else if early.concerns(step) && self.meter.is_none() {
                early.perform(self.position, storage)?;
                self.position += 1;
                step.work
            } else {
                let target = perform(&self.executable, step, storage, given)?;
                if let Some(meter) = &mut self.meter {
                    meter.charge(self.position, storage.peak_bytes(), storage.take_has_copied());
                }
                self.position = target.unwrap_or(self.position + 1);
                step.work
            };

            unclocked = work.saturating_add(storage.take_fresh_bytes()).saturating_add(unclocked);
            // After the last step there is nothing left to put off.
            if unclocked >= WORK_BETWEEN_CLOCK_READS && self.position < plan.steps.len() {
                if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                    if !renew() {
                        return Ok(self.suspend());
                    }
                    deadline = end_of_slice();
                }
                unclocked = 0;
                checkpoint();
            }
        }
        storage.results(given).map(Progress::Finished).map_err(RunError::allocating("a result"))
    }

    fn suspend(mut self) -> Progress<B> {
        self.meter.iter_mut().for_each(|meter| meter.pause());
        Progress::Suspended(self)
    }

    /// Gives a run that is [calling](Progress::Calling) what the host's function returned.
    pub fn answer(&mut self, values: &[&[u8]]) -> Result<(), RunError> {
        let plan = self.executable.plan(self.meter.is_some());
        let (Some(step @ Step { action: Action::HostCall { returned, .. }, .. }), Some(storage)) =
            (plan.steps.get(self.position).filter(|_| self.is_waiting), &mut self.storage)
        else {
            return Err(RunError::NotCalling);
        };
        check_arguments(returned, returned.iter().map(ArrayShape::packed_bytes), values)?;
        storage.release(&step.releases);
        for ((&slot, shape), data) in step.writes.iter().zip(returned).zip(values) {
            storage
                .unpack(plan, slot, shape, data)
                .map_err(RunError::allocating("a value from the host"))?;
        }
        self.meter
            .iter_mut()
            .for_each(|meter| meter.charge(self.position, storage.peak_bytes(), false));
        (self.position, self.is_waiting) = (self.position + 1, false);
        Ok(())
    }
}

/// `sizes` are the packed bytes of the `expected` shapes.
fn check_arguments(
    expected: &[ArrayShape],
    sizes: impl Iterator<Item = usize>,
    arguments: &[&[u8]],
) -> Result<(), RunError> {
    if arguments.len() != expected.len() {
        return Err(RunError::ArgumentCount { expected: expected.len(), got: arguments.len() });
    }
    for (index, (bytes, argument)) in sizes.zip(arguments).enumerate() {
        if argument.len() != bytes {
            return Err(RunError::ArgumentSize {
                index,
                shape: expected[index].clone(),
                got: argument.len(),
            });
        }
    }
    Ok(())
}
