//! Lays a program out: assigns its registers, sizes its tile, and plans its memory traffic.

use super::builder::{Builder, Definition, Source};
use super::chain::{self, Link, Operation};
use super::program::{Extent, Place, Program, Step};
use super::routine::{self, Traffic};
use super::{Level, Value, steps};
use crate::movement::WORK_PER_BYTE;
use crate::parallel::Work;
use crate::streaming;
use rexla_tensor::Buffer;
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
    let compiled = steps::deserves_routines(builder).then(|| attempt(builder, outputs, tap, true));
    compiled.flatten().or_else(|| attempt(builder, outputs, tap, false)).expect("no code is needed")
}

/// Gives nothing if there is no memory for the code of routines.
fn attempt(
    builder: &Builder,
    outputs: &[Value],
    tap: Option<Value>,
    has_routines: bool,
) -> Option<Program> {
    let kept: SmallVec<[Value; 4]> = outputs.iter().copied().chain(tap).collect();
    let (elements, row, work) = (builder.elements, builder.row, work(builder, outputs));
    let mut program =
        Program { elements, row, outputs: outputs.to_vec(), tap, work, ..Program::default() };
    steps::add(&mut program, builder, &kept, has_routines);
    let registers = assign_registers(&mut program, builder, &kept);
    size_tile(&mut program, &registers);
    lay_out_workspace(&mut program, &registers);
    let traffic = traffic(&program, builder);
    program.streams = !traffic.streamed.is_empty();
    if has_routines {
        program.code = Some(routine::compile(&mut program, builder, traffic)?);
    } else {
        tell_chains(&mut program, &traffic);
    }
    Some(program)
}

/// Gives the registers, and leaves each place's `register` as an index into them.
fn assign_registers(program: &mut Program, builder: &Builder, kept: &[Value]) -> Vec<Place> {
    let accesses: Vec<_> = program.steps.iter().map(steps::accesses).collect();
    let mut last_read = vec![0; builder.definitions.len()];
    let mut takes_element = vec![true; builder.definitions.len()];
    for (position, (step, (reads, _))) in program.steps.iter().zip(&accesses).enumerate() {
        for value in reads {
            last_read[value.0] = position;
            takes_element[value.0] &=
                matches!(step, Step::Chain { .. } | Step::Routine(_)) && builder[*value].width >= 4;
        }
    }
    for value in kept {
        (last_read[value.0], takes_element[value.0]) = (usize::MAX, false);
    }

    let place = |(definition, takes_element): (&Definition, bool)| {
        let extent = match definition.source {
            Source::Splat(_) if takes_element => Extent::Element,
            Source::Input { ref layout, .. } if layout.is_contiguous() => Extent::Tile,
            Source::Input { .. } | Source::Spread if takes_element => Extent::TileOrElement,
            _ => Extent::Tile,
        };
        Place { width: definition.width, level: definition.level, register: usize::MAX, extent }
    };
    let mut places: Vec<_> = builder.definitions.iter().zip(takes_element).map(place).collect();
    program.scalars.iter().for_each(|scalar| places[scalar.value.0].extent = Extent::Element);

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

/// Hardware prefetchers fall behind when memory is touched in bursts, a tile at a time.
fn traffic(program: &Program, builder: &Builder) -> Traffic {
    let is_streamed = |&value: &Value| {
        let Definition { width, level, .. } = builder[value];
        level == Level::Element
            && streaming::is_worthwhile(program.elements.saturating_mul(width))
            && program.tap != Some(value)
            && !builder.definitions.iter().any(|other| other.operands.contains(&value))
    };
    if program.elements < WORTH_PREFETCHING {
        return Traffic::default();
    }
    let (streamed, others): (Vec<_>, Vec<_>) =
        program.outputs.iter().copied().partition(is_streamed);
    let prefetched = program.inputs.iter().map(|stream| stream.value).chain(others).collect();
    Traffic { prefetched, streamed }
}

/// The chains, where most time goes, take turns to ask for what the next tiles will need.
fn tell_chains(program: &mut Program, traffic: &Traffic) {
    for step in &mut program.steps {
        let Step::Chain { links, .. } = step else { continue };
        for link in links.iter_mut().filter(|link| traffic.streamed.contains(&link.value)) {
            link.operation = Operation::Stream;
        }
    }
    for (turn, &value) in traffic.prefetched.iter().enumerate() {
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
