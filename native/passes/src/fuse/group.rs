//! Decides which instructions share a fusion.
//!
//! A group runs where its last member stood. The sweep goes from the root up, and an
//! instruction may join only the earliest group that uses it. Its other users then run later
//! and read it as an extra result, so no cycle can form and nothing is computed twice.

use super::rows;
use rexla_hlo::{Computation, Fusion, Id, Op};
use rexla_tensor::Layout;

/// Bounds a tile's registers, and the time to schedule them.
const MOST_MEMBERS: usize = 256;

pub struct Group {
    pub fusion: Fusion,
    /// The last first.
    pub members: Vec<Id>,
    dot: Option<Id>,
}

/// What the sweep has seen of an instruction's users, looking through views.
#[derive(Clone, Copy)]
struct Uses {
    /// Where the earliest user runs.
    first: Id,
    /// Whether all uses there could take the value tile by tile, as it is computed.
    by_tile: bool,
    /// Whether something that runs later uses it too.
    later: bool,
}

pub struct Grouping<'a> {
    graph: &'a Computation,
    /// Each group, at the position of its last member.
    groups: Vec<Option<Group>>,
    group_of: Vec<Option<Id>>,
    uses: Vec<Option<Uses>>,
    /// Values that something needs as a dense buffer.
    needed_whole: Vec<bool>,
    /// Reshapes that strides cannot express. A reader that goes through the elements in order
    /// can ignore one; any other needs it copied.
    unstrided: Vec<bool>,
    rows_summarised: Vec<Option<usize>>,
}

impl<'a> Grouping<'a> {
    pub fn new(graph: &'a Computation) -> Self {
        let count = graph.instructions().len();
        let mut grouping = Self {
            graph,
            groups: (0..count).map(|_| None).collect(),
            group_of: vec![None; count],
            uses: vec![None; count],
            needed_whole: vec![false; count],
            unstrided: unstrided(graph),
            rows_summarised: rows::rows_summarised(graph),
        };
        grouping.use_whole(graph.root(), Id(u32::MAX));
        for (id, instruction) in graph.instructions().rev() {
            match &instruction.op {
                op if op.is_view() => grouping.place_view(id),
                op if is_fusible(op) => grouping.place(id),
                _ => {
                    instruction.operands.iter().for_each(|&operand| grouping.use_whole(operand, id))
                }
            }
        }
        grouping
    }

    /// The group whose last member is `id`.
    pub fn group_at(&self, id: Id) -> Option<&Group> {
        self.groups[id.index()].as_ref()
    }

    pub fn is_grouped(&self, id: Id) -> bool {
        self.group_of[id.index()].is_some()
    }

    /// Whether a member's value is needed outside its group.
    pub fn is_result(&self, id: Id) -> bool {
        self.group_at(id).is_some() || self.uses[id.index()].is_some_and(|uses| uses.later)
    }

    pub fn is_needed_whole(&self, id: Id) -> bool {
        self.needed_whole[id.index()]
    }

    pub fn is_unstrided(&self, id: Id) -> bool {
        self.unstrided[id.index()]
    }

    fn record(&mut self, id: Id, new: Uses) {
        let uses = self.uses[id.index()].get_or_insert(new);
        let later = uses.later || new.later || uses.first != new.first;
        *uses = match new.first.cmp(&uses.first) {
            std::cmp::Ordering::Less => Uses { later, ..new },
            std::cmp::Ordering::Equal => {
                Uses { later, by_tile: uses.by_tile && new.by_tile, ..new }
            }
            std::cmp::Ordering::Greater => Uses { later, ..*uses },
        };
    }

    fn use_whole(&mut self, id: Id, at: Id) {
        self.needed_whole[id.index()] = true;
        // A view that is needed whole answers for that itself, in `place_view`.
        if !self.graph[id].op.is_view() {
            self.record(id, Uses { first: at, by_tile: false, later: false });
        }
    }

    fn place_view(&mut self, id: Id) {
        let (instruction, source) = (&self.graph[id], self.graph[id].operands[0]);
        let is_reshape = matches!(instruction.op, Op::Reshape(_));
        if self.is_needed_whole(id) && is_reshape && !self.is_unstrided(id) {
            self.use_whole(source, id);
        } else if self.is_needed_whole(id) {
            self.start_group(id, Fusion::Loop { elements: instruction.array().count() });
            self.use_by_strides(source, Uses { first: id, by_tile: false, later: false });
        }
        if let Some(uses) = self.uses[id.index()] {
            let by_tile = uses.by_tile && (is_reshape || self.take_spread(id, uses.first));
            self.use_by_strides(source, Uses { by_tile, ..uses });
        }
    }

    fn use_by_strides(&mut self, id: Id, uses: Uses) {
        match self.is_unstrided(id) {
            true => self.use_whole(id, uses.first),
            false => self.record(id, uses),
        }
    }

    /// Lets a group repeat a row's summary along that row, if that is what `view` does.
    fn take_spread(&mut self, view: Id, at: Id) -> bool {
        let (graph, source) = (self.graph, self.graph[view].operands[0]);
        let row = self.rows_summarised[source.index()];
        let Some(row) = row.filter(|&row| rows::spreads_along(graph, view, row)) else {
            return false;
        };
        let group = self.groups[at.index()].as_mut().expect("only groups use values by tile");
        group.take_rows(graph, graph[view].array().count(), row)
    }

    fn place(&mut self, id: Id) {
        let (graph, instruction) = (self.graph, &self.graph[id]);
        let host = self.uses[id.index()].filter(|uses| uses.by_tile).map(|uses| uses.first);
        let admits =
            |host: &Id| self.groups[host.index()].as_mut().is_some_and(|g| g.admit(graph, id));
        let at = host.filter(admits).unwrap_or_else(|| {
            self.start_group(id, fusion_of(graph, id));
            id
        });
        self.group_of[id.index()] = Some(at);

        let by_tile = !matches!(instruction.op, Op::Dot(_));
        let uses = Uses { first: at, by_tile, later: false };
        for (position, &operand) in instruction.operands.iter().enumerate() {
            match needs_strides(&instruction.op, position) {
                true => self.use_by_strides(operand, uses),
                false => self.record(operand, uses),
            }
        }
    }

    fn start_group(&mut self, id: Id, fusion: Fusion) {
        let dot = matches!(self.graph[id].op, Op::Dot(_)).then_some(id);
        self.groups[id.index()] = Some(Group { fusion, members: vec![id], dot });
        self.group_of[id.index()] = Some(id);
    }
}

impl Group {
    /// Adds an instruction whose value the group uses by tile, if it fits.
    fn admit(&mut self, graph: &Computation, id: Id) -> bool {
        let fits = self.members.len() < MOST_MEMBERS
            && match fusion_of(graph, id) {
                _ if matches!(graph[id].op, Op::Dot(_)) => self.take_dot(graph, id),
                Fusion::Loop { .. } => true,
                Fusion::Row { elements, row } => self.take_rows(graph, elements, row),
                Fusion::Column { .. } | Fusion::Foreign => false,
            };
        if fits {
            self.members.push(id);
        }
        fits
    }

    fn take_dot(&mut self, graph: &Computation, dot: Id) -> bool {
        let fits = self.dot.is_none()
            && self.fusion.elements() == graph[dot].array().count()
            && match self.fusion {
                Fusion::Loop { .. } => true,
                Fusion::Row { row, .. } => rows::product_row(graph, dot) == Some(row),
                Fusion::Column { .. } | Fusion::Foreign => false,
            };
        self.dot = self.dot.or(fits.then_some(dot));
        fits
    }

    /// A loop takes on rows either as they are or, if it has one element per row, as what
    /// follows their reduction.
    fn take_rows(&mut self, graph: &Computation, elements: usize, row: usize) -> bool {
        let wanted = Fusion::Row { elements, row };
        let suits =
            |dot| self.fusion.elements() == elements && rows::product_row(graph, dot) == Some(row);
        if matches!(self.fusion, Fusion::Loop { .. }) && self.dot.is_none_or(suits) {
            self.fusion = wanted;
        }
        self.fusion == wanted
    }
}

/// Whether an op needs that operand's strides, and not just its elements in order.
pub fn needs_strides(op: &Op, position: usize) -> bool {
    op.is_view() || matches!(op, Op::Dot(_)) && position == 1
}

fn is_fusible(op: &Op) -> bool {
    op.is_elementwise()
        || matches!(
            op,
            Op::Iota { .. } | Op::Dot(_) | Op::Reduce { .. } | Op::ArgReduce(_) | Op::Scan { .. }
        )
}

/// The fusion that an instruction would be alone.
fn fusion_of(graph: &Computation, id: Id) -> Fusion {
    let consumed = || graph[graph[id].operands[0]].array().count();
    match (rows::row_consumed(graph, id), &graph[id].op) {
        (Some(row), _) => Fusion::Row { elements: consumed(), row },
        (None, Op::Reduce { .. }) => Fusion::Column { elements: consumed() },
        (None, _) => Fusion::Loop { elements: graph[id].array().count() },
    }
}

fn unstrided(graph: &Computation) -> Vec<bool> {
    let mut layouts: Vec<Option<Layout>> = vec![None; graph.instructions().len()];
    let mut unstrided = vec![false; layouts.len()];
    for (id, view) in graph.instructions().filter(|(_, instruction)| instruction.op.is_view()) {
        let source = view.operands[0];
        let dense = || Layout::dense(&graph[source].array().dims);
        let layout = layouts[source.index()].clone().unwrap_or_else(dense);
        layouts[id.index()] = view.op.view_layout(&layout, view.array());
        unstrided[id.index()] = layouts[id.index()].is_none();
    }
    unstrided
}
