//! Orders values into steps, joins arithmetic into chains, assigns registers and sizes the tile.

use super::builder::{Builder, Definition, Source};
use super::chain::{self, Link, Operation};
use super::program::{Extent, Load, Place, Program, Step, Stream};
use super::{Level, Value};
use crate::movement::WORK_PER_BYTE;
use crate::parallel::Work;
use crate::streaming;
use rexla_tensor::{Buffer, Layout};
use smallvec::SmallVec;

/// How much of the nearest cache a tile's values may fill.
const TILE_BYTES: usize = 24 << 10;
const TILE_RANGE: [usize; 2] = [256, 2048];
/// From this length on, going row by row beats copying rows into a longer tile.
const LONG_ROW: usize = 512;
/// The same, where the rows would have to be copied anew for each tile.
const LONG_CHANGING_ROW: usize = 192;
/// Fewer elements are likely to be in a near cache already.
const WORTH_PREFETCHING: usize = 1 << 15;
/// Links between one prefetch and the next, so that they do not queue up.
const PREFETCH_SPACING: usize = 5;

pub fn schedule(builder: &Builder, outputs: &[Value], tap: Option<Value>) -> Program {
    let kept: SmallVec<[Value; 4]> = outputs.iter().copied().chain(tap).collect();
    let mut program = Program {
        elements: builder.elements,
        row: builder.row,
        tile: 0,
        boundary: None,
        places: Vec::new(),
        workspace_bytes: 0,
        inputs: Vec::new(),
        outputs: outputs.to_vec(),
        loads: Vec::new(),
        splats: Vec::new(),
        fed: None,
        tap,
        steps: Vec::new(),
        streams: false,
        work: 0,
    };
    add_steps(&mut program, builder, &kept);
    let registers = assign_registers(&mut program, builder, &kept);
    size_tile(&mut program, &registers);
    lay_out_workspace(&mut program, &registers);
    let streamed = stream_outputs(&mut program, builder);
    if program.elements >= WORTH_PREFETCHING {
        add_prefetches(&mut program, &streamed);
    }
    program.work = work(builder, outputs);
    program
}

fn add_steps(program: &mut Program, builder: &Builder, kept: &[Value]) {
    let mut uses = vec![0; builder.definitions.len()];
    let operands = builder.definitions.iter().flat_map(|definition| &definition.operands);
    operands.chain(kept).for_each(|value| uses[value.0] += 1);

    for (index, definition) in builder.definitions.iter().enumerate() {
        let (result, operands) = (Value(index), &definition.operands);
        match &definition.source {
            Source::Input { index, layout } if layout.is_contiguous() => {
                program.inputs.push(Stream { value: result, input: *index, offset: layout.offset })
            }
            Source::Input { index, layout } => {
                let (layout, period) = (layout.clone(), period(layout));
                program.loads.push(Load { value: result, input: *index, layout, period })
            }
            Source::Splat(scalar) => program.splats.push((result, scalar.clone())),
            Source::Fed => program.fed = Some(result),
            Source::Position => program.steps.push(Step::Position(result)),
            Source::Map(kernel) => {
                let operands = operands.clone();
                program.steps.push(Step::Map { kernel: kernel.run, operands, result })
            }
            &Source::Rows { kernel, .. } => {
                program.steps.push(Step::Rows { kernel, operand: operands[0], result })
            }
            Source::Spread => {
                // A chain over elements cannot have made the operand, so it need not end here.
                let last = program.steps.last();
                let in_chain = matches!(last, Some(Step::Chain { level: Level::Element, .. }));
                let position = program.steps.len() - usize::from(in_chain);
                program.steps.insert(position, Step::Spread { operand: operands[0], result })
            }
            &Source::Arithmetic(operation) => extend_chain(
                open_chain(&mut program.steps, definition),
                operation,
                operands,
                result,
                &uses,
            ),
        }
    }
}

/// A collapsed layout repeats exactly when its first axis does.
fn period(layout: &Layout) -> Option<usize> {
    (layout.strides[0] == 0).then(|| layout.dims[1..].iter().product())
}

fn open_chain<'a>(steps: &'a mut Vec<Step>, next: &Definition) -> &'a mut Vec<Link> {
    let Definition { width, level, .. } = *next;
    if steps.last_mut().and_then(|step| step.chain_of(width, level)).is_none() {
        steps.push(Step::Chain { links: Vec::new(), width, level });
    }
    steps.last_mut().and_then(|step| step.chain_of(width, level)).expect("a chain is open")
}

/// Every operation ends in a store, which the next one removes if it is that value's only use.
fn extend_chain(
    links: &mut Vec<Link>,
    operation: Operation,
    operands: &[Value],
    result: Value,
    uses: &[usize],
) {
    let (first, last) = (operands[0], operands[operands.len() - 1]);
    let held = links.last().map(|store| store.value).filter(|value| operands.contains(value));
    match held {
        Some(value) if uses[value.0] == 1 => drop(links.pop()),
        Some(_) => {}
        None => links.push(Link { operation: Operation::Load, value: first }),
    }
    links.push(match held {
        Some(value) if value != first => Link { operation: operation.reversed(), value: first },
        _ => Link { operation, value: last },
    });
    links.push(Link { operation: Operation::Store, value: result });
}

/// The values that a step reads and those that it writes.
fn accesses(step: &Step) -> (SmallVec<[Value; 8]>, SmallVec<[Value; 8]>) {
    let one = |value: &Value| SmallVec::from_slice(&[*value]);
    match step {
        Step::Position(result) => (SmallVec::new(), one(result)),
        Step::Map { operands, result, .. } => (SmallVec::from_slice(operands), one(result)),
        Step::Rows { operand, result, .. } | Step::Spread { operand, result } => {
            (one(operand), one(result))
        }
        Step::Chain { links, .. } => {
            let values = |stores| {
                let chosen =
                    links.iter().filter(|link| (link.operation == Operation::Store) == stores);
                chosen.map(|link| link.value).collect()
            };
            (values(false), values(true))
        }
    }
}

/// Gives the registers, and leaves each place's `register` as an index into them.
fn assign_registers(program: &mut Program, builder: &Builder, kept: &[Value]) -> Vec<Place> {
    let accesses: Vec<_> = program.steps.iter().map(accesses).collect();
    let mut last_read = vec![0; builder.definitions.len()];
    let mut chains_only = vec![true; builder.definitions.len()];
    for (position, (step, (reads, _))) in program.steps.iter().zip(&accesses).enumerate() {
        for value in reads {
            last_read[value.0] = position;
            chains_only[value.0] &= matches!(step, Step::Chain { .. });
        }
    }
    for value in kept {
        (last_read[value.0], chains_only[value.0]) = (usize::MAX, false);
    }

    let place = |(definition, chains_only): (&Definition, bool)| {
        let extent = match definition.source {
            Source::Splat(_) if chains_only => Extent::Element,
            Source::Input { .. } | Source::Spread if chains_only => Extent::TileOrElement,
            _ => Extent::Tile,
        };
        Place { width: definition.width, level: definition.level, register: usize::MAX, extent }
    };
    let mut places: Vec<_> = builder.definitions.iter().zip(chains_only).map(place).collect();

    // Loads and splats may last from tile to tile, so they never share.
    let mut registers = Vec::new();
    let lasting = program.loads.iter().map(|load| load.value);
    for value in lasting.chain(program.splats.iter().map(|splat| splat.0)) {
        places[value.0].register = registers.len();
        registers.push(places[value.0]);
    }

    let (mut free, mut live): (Vec<usize>, Vec<Value>) = (Vec::new(), Vec::new());
    for (position, (step, (_, writes))) in program.steps.iter().zip(&accesses).enumerate() {
        for &value in writes.iter().filter(|value| !program.outputs.contains(value)) {
            let place = &mut places[value.0];
            if matches!(step, Step::Chain { .. }) && last_read[value.0] <= position {
                place.extent = Extent::Block;
            }
            let size = |place: &Place| (place.width, place.level, place.extent == Extent::Block);
            place.register = match free.iter().rposition(|&r| size(&registers[r]) == size(place)) {
                Some(found) => free.remove(found),
                None => {
                    registers.push(*place);
                    registers.len() - 1
                }
            };
            live.push(value);
        }
        // Freeing only after the step keeps its results apart from its operands.
        let dead = live.extract_if(.., |value| last_read[value.0] <= position);
        free.extend(dead.map(|value| places[value.0].register));
    }
    program.places = places;
    registers
}

fn size_tile(program: &mut Program, registers: &[Place]) {
    let streams = program.inputs.iter().map(|stream| &stream.value).chain(&program.outputs);
    let resident = registers.iter().chain(streams.map(|value| &program.places[value.0]));
    let full = resident.filter(|place| {
        place.level == Level::Element
            && matches!(place.extent, Extent::Tile | Extent::TileOrElement)
    });
    let bytes_per_element: usize = full.map(|place| place.width).sum();
    let fitting = (TILE_BYTES / bytes_per_element.max(1)).clamp(TILE_RANGE[0], TILE_RANGE[1]);
    let fitting = fitting / TILE_RANGE[0] * TILE_RANGE[0];

    let runs = program.loads.iter().filter_map(|load| load.layout.dims.last().copied());
    let shortest_run = runs.min().unwrap_or(1);
    let all_repeat = program.loads.iter().all(|load| load.period.is_some());
    let tile = if program.has_rows() {
        program.row * if program.row >= LONG_ROW { 1 } else { (fitting / program.row).max(1) }
    } else if shortest_run >= if all_repeat { LONG_ROW } else { LONG_CHANGING_ROW } {
        program.boundary = Some(shortest_run);
        fitting
    } else {
        // Whole runs let a repeating input be copied once and kept.
        shortest_run * (fitting / shortest_run).max(1)
    };
    program.tile = tile.min(program.elements);
}

fn lay_out_workspace(program: &mut Program, registers: &[Place]) {
    let mut offsets = Vec::with_capacity(registers.len());
    for register in registers {
        let tile = program.count(register.level, program.tile) * register.width;
        let bytes = match register.extent {
            Extent::Tile | Extent::TileOrElement => tile,
            Extent::Block => tile.min(chain::BLOCK_BYTES),
            Extent::Element => register.width,
        };
        offsets.push(program.workspace_bytes);
        program.workspace_bytes =
            program.workspace_bytes.saturating_add(bytes.next_multiple_of(Buffer::ALIGNMENT));
    }
    for place in &mut program.places {
        place.register = offsets.get(place.register).copied().unwrap_or(0);
    }
}

/// Gives the outputs that now go past the caches.
fn stream_outputs(program: &mut Program, builder: &Builder) -> SmallVec<[Value; 4]> {
    let mut streamed = SmallVec::new();
    for step in &mut program.steps {
        let Step::Chain { links, width, level: Level::Element } = step else { continue };
        if !streaming::is_worthwhile(program.elements.saturating_mul(*width)) {
            continue;
        }
        for link in links.iter_mut().filter(|link| link.operation == Operation::Store) {
            let is_read =
                builder.definitions.iter().any(|other| other.operands.contains(&link.value));
            if program.outputs.contains(&link.value) && program.tap != Some(link.value) && !is_read
            {
                link.operation = Operation::Stream;
                streamed.push(link.value);
            }
        }
    }
    program.streams = !streamed.is_empty();
    streamed
}

/// Hardware prefetchers fall behind when memory is touched in bursts, a tile at a time. So the
/// chains, where most time goes, take turns to ask for what the next tiles will need.
fn add_prefetches(program: &mut Program, streamed: &[Value]) {
    let inputs = program.inputs.iter().map(|stream| &stream.value);
    for (turn, &value) in
        inputs.chain(&program.outputs).filter(|value| !streamed.contains(value)).enumerate()
    {
        let Place { width, level, .. } = program.places[value.0];
        let chains = program.steps.iter_mut().filter_map(|step| step.chain_of(width, level));
        let mut chains: SmallVec<[_; 8]> = chains.collect();
        if let Some(chosen) = turn.checked_rem(chains.len()) {
            let position = turn * PREFETCH_SPACING % chains[chosen].len();
            chains[chosen].insert(position, Link { operation: Operation::Prefetch, value });
        }
    }
}

fn work(builder: &Builder, outputs: &[Value]) -> Work {
    let of = |(index, definition): (usize, &Definition)| {
        let (rows, memory) = (builder.elements / builder.row, definition.width * WORK_PER_BYTE);
        let count = if definition.level == Level::Row { rows } else { builder.elements };
        let own = match &definition.source {
            Source::Input { layout, .. } if layout.strides.contains(&0) => count,
            Source::Input { .. } => count.saturating_mul(memory),
            Source::Splat(_) | Source::Fed => 0,
            Source::Map(kernel) => count.saturating_mul(kernel.work * definition.width.div_ceil(4)),
            // Each row also pays for folding its lanes.
            Source::Rows { work, .. } => {
                rows.saturating_mul(builder.row.saturating_mul(*work).saturating_add(100))
            }
            Source::Position | Source::Arithmetic(_) | Source::Spread => count,
        };
        let written =
            if outputs.contains(&Value(index)) { count.saturating_mul(memory) } else { 0 };
        own.saturating_add(written)
    };
    builder.definitions.iter().enumerate().map(of).fold(0, Work::saturating_add)
}
