//! What a picture shows, before it has positions: XLA's conventions, as a petgraph graph.

use crate::caption::{self, is_written_in_users, one_line};
use crate::colours::{self, Colours};
use crate::state::{self, Origins};
use crate::{Error, Result, source};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
use rexla_hlo::{Computation, Fusion, Id, Op};
use serde::ser::{Serialize, SerializeStruct, Serializer};

/// A small file can call its functions millions of times, and each call is drawn.
const MOST_INSTRUCTIONS: usize = 500_000;
/// What a byte moved costs beside an operation, on common processors.
const FLOPS_PER_BYTE: f64 = 8.0;

/// One computation. Nodes are in topological order, and edges lead from operands to users.
pub struct Picture {
    pub title: String,
    /// An edge carries its operand's number where that matters.
    pub graph: DiGraph<Node, Option<usize>>,
}

/// The graphs of one module, of which there is at least one.
#[derive(Clone, Copy)]
pub struct Stages<'a> {
    pub written: Option<&'a Computation>,
    pub optimized: Option<&'a Computation>,
}

#[derive(serde::Serialize)]
pub struct Node {
    /// Unique in the module, such as `while.2/body/add.3`.
    pub name: String,
    /// The first is the heading.
    pub lines: Vec<String>,
    /// The lines after the heading, at greater length.
    pub details: Vec<String>,
    pub layer: Option<String>,
    /// Short forms of the sources, to go under the lines.
    pub notes: Vec<String>,
    pub sources: Vec<String>,
    pub tooltip: String,
    pub colours: Colours,
    pub outline: Outline,
    /// An estimate of the time of one run, for where there is no profile.
    pub cost: f64,
    /// How a fusion looks when it is one node.
    pub merged: Option<Merged>,
    /// A node with bodies is drawn as a box around them.
    pub bodies: Vec<Picture>,
}

#[derive(serde::Serialize)]
pub struct Merged {
    pub summary: String,
    pub colours: Colours,
}

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outline {
    Plain,
    Root,
    Primary,
    /// Some of its neighbours are left out.
    Cut,
    /// Stands, by name alone, for a node that is far away.
    Stub,
}

impl Outline {
    /// The width of the line, and whether it is dashed.
    pub fn pen(self) -> (f64, bool) {
        match self {
            Outline::Plain => (1.0, false),
            Outline::Root => (2.5, false),
            Outline::Primary => (3.0, false),
            Outline::Cut => (1.5, true),
            Outline::Stub => (1.0, true),
        }
    }
}

impl Drop for Picture {
    fn drop(&mut self) {
        rexla_scheduler::drop_all(std::mem::take(&mut self.graph).into_nodes_edges().0);
    }
}

impl Picture {
    pub fn new(computation: &Computation) -> Result<Self> {
        match computation.size() {
            size if size > MOST_INSTRUCTIONS => {
                Err(Error::TooLarge { count: size, limit: MOST_INSTRUCTIONS })
            }
            _ => Ok(Self::scoped(computation, computation.name(), "", &Vec::new())),
        }
    }

    fn scoped(computation: &Computation, title: &str, scope: &str, origins: &Origins) -> Self {
        let mut graph = DiGraph::new();
        let mut is_used = vec![false; computation.instructions().count()];
        is_used[computation.root().index()] = true;
        for (id, instruction) in computation.instructions() {
            if state::position(computation, id, origins).is_none() {
                instruction.operands.iter().for_each(|operand| is_used[operand.index()] = true);
            }
        }
        // The node that each value comes out of. Small constants have none.
        let mut sources: Vec<Option<NodeIndex>> = Vec::new();
        for (id, instruction) in computation.instructions() {
            let source_of = |operand: &Id| sources[operand.index()];
            let is_element = state::position(computation, id, origins).is_some();
            let is_state =
                is_element || !origins.is_empty() && matches!(instruction.op, Op::Parameter { .. });
            if is_state && !is_used[id.index()] || is_written_in_users(computation, id, origins) {
                sources.push(instruction.operands.first().and_then(source_of));
                continue;
            }
            let node = graph.add_node(Node::new(computation, id, scope, origins));
            let is_commutative = matches!(instruction.op, Op::Binary(op) if op.is_combiner());
            let is_numbered = instruction.operands.len() > 1 && !is_commutative;
            for (position, operand) in instruction.operands.iter().enumerate() {
                if let Some(source) = source_of(operand) {
                    graph.add_edge(source, node, is_numbered.then_some(position));
                }
            }
            sources.push(Some(node));
        }
        Self { title: one_line(title), graph }
    }

    /// Every node, each before those inside it.
    pub fn all_nodes(&self) -> Vec<&Node> {
        let mut nodes = Vec::new();
        for node in self.graph.node_weights() {
            rexla_scheduler::tick();
            nodes.push(node);
            nodes.extend(node.bodies.iter().flat_map(Picture::all_nodes));
        }
        nodes
    }
}

impl Node {
    fn new(computation: &Computation, id: Id, scope: &str, origins: &Origins) -> Self {
        let instruction = &computation[id];
        let (lines, locations) =
            (caption::lines(computation, id, origins), source::locations(computation, id));
        let sources = caption::sources(&locations);
        let is_state = state::position(computation, id, origins).is_some();
        let is_named_above = is_state || matches!(instruction.op, Op::Parameter { .. });
        let is_control = matches!(instruction.op, Op::While | Op::Conditional | Op::Call);
        let cost = computation.flops_of(id) + FLOPS_PER_BYTE * computation.bytes_of(id);
        Self {
            name: format!("{scope}{}", computation.label(id)),
            tooltip: caption::tooltip(&lines, &sources),
            lines: lines.iter().map(|line| one_line(line)).collect(),
            details: caption::details(&lines),
            layer: source::layer(&locations).filter(|_| !is_named_above).map(caption::printable),
            notes: if is_named_above { Vec::new() } else { caption::notes(&locations) },
            sources,
            colours: if is_state {
                colours::of_a_parameter(instruction)
            } else {
                colours::of(instruction)
            },
            outline: if id == computation.root() { Outline::Root } else { Outline::Plain },
            cost: if is_control { 0.0 } else { cost.min(f64::MAX) },
            merged: matches!(instruction.op, Op::Fusion(_)).then(|| Merged {
                summary: one_line(&source::summary(computation, id)),
                colours: colours::of(source::by_weight(computation, id)[0]),
            }),
            bodies: bodies(computation, id, scope, origins),
        }
    }

    /// The node with no text but `lines`, and nothing inside.
    pub fn showing(&self, lines: Vec<String>, outline: Outline) -> Self {
        let (name, tooltip) = (self.name.clone(), self.tooltip.clone());
        let (details, layer, notes, sources, merged, bodies) = Default::default();
        Self {
            name,
            lines,
            details,
            layer,
            notes,
            sources,
            tooltip,
            outline,
            merged,
            bodies,
            ..*self
        }
    }
}

fn bodies(computation: &Computation, id: Id, scope: &str, origins: &Origins) -> Vec<Picture> {
    let instruction = &computation[id];
    if caption::simple_function(&instruction.op, &instruction.regions).is_some() {
        return Vec::new();
    }
    let body = |(index, region): (usize, &rexla_hlo::Region)| {
        let role = match instruction.op {
            Op::Fusion(kind) if kind != Fusion::Foreign => None,
            Op::While => Some(["condition", "body"][index].into()),
            Op::Conditional => Some(format!("branch {index}")),
            _ => Some(region.name().into()),
        };
        let title = role.map(|role: String| match role == region.name() {
            true => role,
            false => format!("{role}: {}", region.name()),
        });
        let scope = format!("{scope}{}", computation.scope(id, index));
        let origins = state::origins(computation, id, index, origins);
        Picture::scoped(region, &title.unwrap_or_default(), &scope, &origins)
    };
    instruction.regions.iter().enumerate().map(body).collect()
}

impl Serialize for Picture {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        struct Nodes<'a>(&'a Picture);
        impl Serialize for Nodes<'_> {
            fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
                to.collect_seq(self.0.graph.node_weights().inspect(|_| rexla_scheduler::tick()))
            }
        }
        let edges = self.graph.edge_references();
        let edges = edges.map(|edge| (edge.source().index(), edge.target().index(), edge.weight()));
        let mut fields = serializer.serialize_struct("Picture", 3)?;
        fields.serialize_field("title", &self.title)?;
        fields.serialize_field("nodes", &Nodes(self))?;
        fields.serialize_field("edges", &edges.collect::<Vec<_>>())?;
        fields.end()
    }
}
