//! A nest for people and tests. Axes are lettered from `i`, outermost first.

use super::parts::{Kind, Nest, Reducer, Writing};
use crate::affine::{Affine, Axes, Axis, Variable};
use crate::reduction::Order;
use std::fmt::{self, Formatter};

impl Nest {
    pub(crate) fn axis_name(&self, axis: Axis) -> String {
        match self.order.iter().position(|&other| other == axis) {
            Some(depth @ ..18) => char::from(b'i' + depth as u8).into(),
            _ => format!("i{}", axis.0),
        }
    }

    pub(crate) fn axis_names(&self, axes: Axes) -> String {
        self.in_order(axes).map(|axis| self.axis_name(axis)).collect::<Vec<_>>().join(", ")
    }

    fn array_name(&self, array: usize) -> String {
        match array.checked_sub(self.inputs) {
            Some(output) => format!("out{output}"),
            None if self.is_fed && array + 1 == self.inputs => "matmul".into(),
            None => format!("in{array}"),
        }
    }

    fn index_text(&self, index: &Affine) -> String {
        let mut terms = index.terms.clone();
        terms.sort_by_key(|&(variable, _)| {
            self.order.iter().position(|&x| Variable::Axis(x) == variable)
        });
        let terms = terms.into_iter().map(|(variable, coefficient)| {
            let name = match variable {
                Variable::Axis(axis) => self.axis_name(axis),
                Variable::Start(start) => {
                    format!("clamp(%{}, {})", self.starts[start].node, self.starts[start].last)
                }
            };
            match coefficient {
                1 => name,
                -1 => format!("-{name}"),
                _ => format!("{coefficient}*{name}"),
            }
        });
        let constant =
            (index.constant != 0 || index.terms.is_empty()).then(|| index.constant.to_string());
        terms.chain(constant).collect::<Vec<_>>().join(" + ").replace("+ -", "- ")
    }

    fn reduction_text(&self, reduction: usize, number: usize) -> String {
        let own = &self.reductions[reduction];
        let reducer = match &own.reducer {
            Reducer::Combiner(op) => op.name(),
            Reducer::Arg(arg) if arg.greatest => "argmax",
            Reducer::Arg(_) => "argmin",
            Reducer::Body(region) => &format!("{:?}.{number}", region.name()),
        };
        let how = match (own.is_scan, own.order) {
            (true, _) => "along",
            (_, Order::Free) => "over",
            (_, Order::Sequential) => "in order over",
            (_, Order::Lanes) => "in lanes over",
        };
        let initial = if own.initial.is_empty() {
            String::new()
        } else {
            format!(" from {}", list(&own.initial))
        };
        format!(
            "{reducer}({}) {how} {}{initial}",
            list(&own.operands),
            self.axis_names(own.reduced)
        )
    }
}

fn list(nodes: &[usize]) -> String {
    nodes.iter().map(|node| format!("%{node}")).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Nest {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let axes = self
            .order
            .iter()
            .map(|&axis| format!("{} < {}", self.axis_name(axis), self.size(axis)));
        writeln!(f, "nest ({}) {{", axes.collect::<Vec<_>>().join(", "))?;
        for (number, node) in self.nodes.iter().enumerate() {
            let text = match &node.kind {
                Kind::Constant(literal) => literal.to_string(),
                Kind::Iota(index) => self.index_text(index),
                Kind::Load { array, index } => {
                    format!("{}[{}]", self.array_name(*array), self.index_text(index))
                }
                Kind::Apply(op, operands) => format!("{}({})", op.name(), list(operands)),
                Kind::Choose { index, limit, below, otherwise } => {
                    format!(
                        "if {} < {limit} then %{below} else %{otherwise}",
                        self.index_text(index)
                    )
                }
                &Kind::Accumulator { reduction, number } => self.reduction_text(reduction, number),
            };
            writeln!(f, "  %{number} = {} {text}", node.dtype)?;
        }
        for store in &self.stores {
            let note = match (store.writing, self.part) {
                (Writing::Update | Writing::Scatter(None), _) => ", in place".into(),
                (Writing::Scatter(Some(op)), _) => format!(", in place with {}", op.name()),
                (Writing::Partial(_), Some(part)) => format!(", in parts of {part}"),
                _ => String::new(),
            };
            let (array, index) = (self.array_name(store.array), self.index_text(&store.index));
            writeln!(f, "  {array}[{index}] = %{}{note}", store.node)?;
        }
        writeln!(f, "}}")
    }
}
