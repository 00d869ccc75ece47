//! A dump of a computation for people and tests, in the manner of HLO text.

use crate::{Computation, Id, Op, Padding, Region, ScatterAxes};
use rustc_hash::FxHashMap;
use std::fmt::{self, Formatter};
use std::sync::Arc;

impl Op {
    /// The attributes that the result's shape does not already show, each as `key=value`.
    pub fn attributes(&self) -> Vec<String> {
        let list = |key: &str, axes: &[usize]| {
            let axes: Vec<_> = axes.iter().map(usize::to_string).collect();
            format!("{key}={{{}}}", axes.join(","))
        };
        let scatter = |axes: &ScatterAxes| {
            vec![
                list("update_window_dims", &axes.update_window_dims),
                list("inserted_window_dims", &axes.inserted_window_dims),
                list("scatter_dims_to_operand_dims", &axes.scatter_dims_to_operand_dims),
                format!("index_vector_dim={}", axes.index_vector_dim),
            ]
        };
        match self {
            Op::Iota { axis, .. }
            | Op::Concatenate(axis)
            | Op::SortBy(axis)
            | Op::ScanWith(axis) => {
                vec![format!("axis={axis}")]
            }
            Op::Transpose(axes) | Op::Reverse(axes) | Op::Broadcast { axes, .. } => {
                vec![list("axes", axes)]
            }
            Op::Slice { starts, strides, .. } => {
                vec![list("starts", starts), list("strides", strides)]
            }
            Op::Fold(axes) => vec![list("axes", axes)],
            Op::Windows(window) => {
                vec![list("strides", &window.strides), list("dilations", &window.dilations)]
            }
            Op::Convolution(convolution) => [
                list("input_order", &convolution.input_order),
                list("kernel_order", &convolution.kernel_order),
                list("output_order", &convolution.output_order),
                show_padding(&convolution.padding),
                list("strides", &convolution.strides),
                list("kernel_dilations", &convolution.kernel_dilations),
                format!("feature_groups={}", convolution.feature_groups),
                format!("batch_groups={}", convolution.batch_groups),
            ]
            .into_iter()
            .chain(convolution.highest_precision.then(|| "precision=highest".into()))
            .collect(),
            Op::ScaledDot(spec) => {
                let high = (spec.high_bits > 0).then(|| format!("offset={}", spec.offset));
                let nibbles = spec.nibbles.map(|dtype| format!("nibbles={dtype}"));
                [format!("transposed={}", spec.is_transposed)]
                    .into_iter()
                    .chain(nibbles)
                    .chain(high)
                    .collect()
            }
            Op::Sort(sort) => {
                vec![format!("axis={}", sort.axis), format!("descending={}", sort.descending)]
            }
            Op::TriangularSolve { lower, unit_diagonal } => {
                vec![format!("lower={lower}"), format!("unit_diagonal={unit_diagonal}")]
            }
            Op::HostCall(call) => call.id.iter().map(|id| format!("id={id}")).collect(),
            Op::Assert(assertion) => vec![format!("of={}", assertion.op)],
            Op::Pad(padding) => vec![show_padding(padding)],
            Op::Gather(axes) => vec![
                list("offset_dims", &axes.offset_dims),
                list("collapsed_slice_dims", &axes.collapsed_slice_dims),
                list("start_index_map", &axes.start_index_map),
                format!("index_vector_dim={}", axes.index_vector_dim),
            ],
            Op::ScatterWith(axes) => scatter(axes),
            Op::Scatter { axes, combiner } => {
                let with = format!("with={}", combiner.map_or("replace", |op| op.name()));
                [scatter(axes), vec![with]].concat()
            }
            Op::Reduce { combiner, axes } => {
                vec![list("axes", axes), format!("with={}", combiner.name())]
            }
            Op::ArgReduce(arg) => vec![
                format!("axis={}", arg.axis),
                format!("tie={}", if arg.last_tie_wins { "last" } else { "first" }),
            ],
            Op::Scan { combiner, axis } => {
                vec![format!("axis={axis}"), format!("with={}", combiner.name())]
            }
            Op::Dot(axes) => [
                ("lhs_batch", &axes.lhs_batch),
                ("lhs_contracting", &axes.lhs_contracting),
                ("rhs_batch", &axes.rhs_batch),
                ("rhs_contracting", &axes.rhs_contracting),
            ]
            .iter()
            .filter(|(_, axes)| !axes.is_empty())
            .map(|(key, axes)| list(key, axes))
            .collect(),
            Op::GetTupleElement(index) => vec![format!("index={index}")],
            Op::Fusion(fusion) => vec![format!("kind={}", fusion.name())],
            _ => Vec::new(),
        }
    }
}

impl Computation {
    /// What dumps and pictures call an instruction, such as `add.3`.
    pub fn label(&self, id: Id) -> String {
        format!("{}.{}", self[id].op.shown_name(), id.0)
    }

    /// What goes before the labels in one of an instruction's regions to make them unique, such
    /// as `while.2/body/`.
    pub fn scope(&self, id: Id, region: usize) -> String {
        let label = self.label(id);
        match self[id].op {
            Op::While => format!("{label}/{}/", ["condition", "body"][region]),
            _ if self[id].regions.len() > 1 => format!("{label}/{region}/"),
            _ => format!("{label}/"),
        }
    }
}

impl fmt::Display for Computation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Printer { f, names: FxHashMap::default() }
            .computation(self, &format!("ENTRY {}", name(self)))
    }
}

struct Printer<'a, 'b> {
    f: &'a mut Formatter<'b>,
    /// Regions already printed, under names made unique.
    names: FxHashMap<*const Computation, String>,
}

impl Printer<'_, '_> {
    fn computation(&mut self, computation: &Computation, title: &str) -> fmt::Result {
        for region in computation.instructions().flat_map(|(_, i)| &i.regions) {
            self.region(region)?;
        }
        writeln!(self.f, "{title} {{")?;
        computation.instructions().try_for_each(|(id, _)| self.instruction(computation, id))?;
        writeln!(self.f, "}}")
    }

    fn region(&mut self, region: &Region) -> fmt::Result {
        if self.names.contains_key(&Arc::as_ptr(region)) {
            return Ok(());
        }
        let title = format!("{}.{}", name(region), self.names.len());
        self.names.insert(Arc::as_ptr(region), title.clone());
        self.computation(region, &title)?;
        writeln!(self.f)
    }

    fn instruction(&mut self, computation: &Computation, id: Id) -> fmt::Result {
        let instruction = &computation[id];
        let arguments = match &instruction.op {
            Op::Parameter { index, .. } => index.to_string(),
            Op::Constant(literal) => literal.to_string(),
            _ => join(instruction.operands.iter().map(|&id| computation.label(id))),
        };
        let mut attributes = instruction.op.attributes();
        if !instruction.regions.is_empty() {
            let names = instruction.regions.iter().map(|r| self.names[&Arc::as_ptr(r)].clone());
            attributes.push(format!("calls={{{}}}", join(names)));
        }
        attributes.extend(instruction.location.iter().map(|at| format!("at={:?}", at.to_string())));

        let root = if id == computation.root() { "ROOT " } else { "" };
        let (label, op) = (computation.label(id), instruction.op.shown_name());
        write!(self.f, "  {root}{label} = {} {op}({arguments})", instruction.shape)?;
        attributes.iter().try_for_each(|attribute| write!(self.f, ", {attribute}"))?;
        writeln!(self.f)
    }
}

/// A computation's name, quoted unless it is an identifier.
fn name(computation: &Computation) -> String {
    let name = computation.name();
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_plain { name.into() } else { format!("{name:?}") }
}

fn join(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn show_padding(padding: &[Padding]) -> String {
    let axes: Vec<_> =
        padding.iter().map(|p| format!("{}_{}_{}", p.low, p.high, p.interior)).collect();
    format!("padding={}", axes.join("x"))
}
