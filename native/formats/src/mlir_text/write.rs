//! Prints a module: simple ops in their pretty syntax, and the rest in the generic one.

use super::KEYWORDS;
use crate::elements::{self, Notation};
use crate::module::{
    Argument, Attribute, Block, Element, Elements, Function, LocationId, Operation, Type, ValueId,
};
use crate::names::{self, CONVOLUTION_AXES, ENUMERATIONS, join};
use crate::{Module, labels};
use rexla_hlo::Location;
use rexla_tensor::{DType, Literal};
use rustc_hash::FxHashMap;

/// A longer constant is written in hex.
const MOST_DECIMALS: usize = 100;
/// An op, the attribute that holds its dimension numbers, that attribute's kind, and its fields.
const DIMENSION_NUMBERS: [(&str, &str, &str, &str); 3] = [
    (
        "gather",
        "dimension_numbers",
        "gather",
        "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims start_index_map index_vector_dim",
    ),
    (
        "scatter",
        "scatter_dimension_numbers",
        "scatter",
        "update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims scatter_dims_to_operand_dims index_vector_dim",
    ),
    (
        "dot_general",
        "dot_dimension_numbers",
        "dot",
        "lhs_batching_dimensions rhs_batching_dimensions lhs_contracting_dimensions rhs_contracting_dimensions",
    ),
];

impl Module {
    pub fn to_text(&self) -> String {
        let mut writer = Writer {
            module: self,
            text: "module".into(),
            values: FxHashMap::default(),
            locations: FxHashMap::default(),
            next: [0; 2],
            depth: 0,
        };
        if !self.name.is_empty() {
            writer.text += &format!(" @{}", name(&self.name));
        }
        if !self.attributes.is_empty() {
            let entries = self
                .attributes
                .iter()
                .map(|(key, value)| format!("{} = {}", name(key), quoted(value)));
            writer.text += &format!(" attributes {{{}}}", join(entries, ", "));
        }
        writer.text += " {";
        writer.depth = 1;
        self.functions.iter().for_each(|function| writer.function(function));
        let mut locations = Vec::from_iter(writer.locations);
        locations.sort_unstable_by_key(|(_, number)| *number);
        let aliases = locations.iter().filter_map(|&(id, number)| {
            Some(format!("#loc{number} = loc({})\n", location(self.location(id)?)))
        });
        writer.text + "\n}\n" + &aliases.collect::<String>()
    }
}

struct Writer<'a> {
    module: &'a Module,
    text: String,
    /// Each with the number of its alias.
    locations: FxHashMap<LocationId, usize>,
    values: FxHashMap<ValueId, (String, Type)>,
    /// The numbers of the next argument and of the next op.
    next: [usize; 2],
    depth: usize,
}

impl Writer<'_> {
    fn line(&mut self, text: &str) {
        self.text.push('\n');
        self.text.extend(std::iter::repeat_n("  ", self.depth));
        self.text += text;
    }

    fn function(&mut self, function: &Function) {
        self.next = [0; 2];
        let (visibility, arguments) = (
            if function.is_public { "public" } else { "private" },
            self.arguments(&function.body.arguments),
        );
        self.line(&format!(
            "func.func {visibility} @{}({arguments}) -> {} {{",
            name(&function.name),
            results(&function.results)
        ));
        self.block(&function.body, "return");
        self.line("}");
        rexla_scheduler::drop_each(std::mem::take(&mut self.values));
    }

    fn arguments(&mut self, arguments: &[Argument]) -> String {
        let declare = |Argument { id, ty, .. }: &Argument| {
            self.values.insert(*id, (format!("%arg{}", self.next[0]), ty.clone()));
            self.next[0] += 1;
            format!("{}: {ty}", self.values[id].0)
        };
        join(arguments.iter().map(declare), ", ")
    }

    fn block(&mut self, block: &Block, ending: &str) {
        self.depth += 1;
        block.operations.iter().for_each(|operation| self.operation(operation));
        let (names, types) = self.operands(&block.returned);
        self.line(&if types.is_empty() {
            ending.into()
        } else {
            format!("{ending} {} : {}", names.join(", "), join(types, ", "))
        });
        self.depth -= 1;
    }

    fn operands(&self, ids: &[ValueId]) -> (Vec<String>, Vec<Type>) {
        ids.iter().filter_map(|id| self.values.get(id).cloned()).unzip()
    }

    fn operation(&mut self, op: &Operation) {
        rexla_scheduler::tick();
        let (number, count) = (self.next[1], op.results.len());
        self.next[1] += usize::from(count > 0);
        self.line(&match count {
            0 => String::new(),
            1 => format!("%{number} = "),
            _ => format!("%{number}:{count} = "),
        });
        let (operands, inputs) = self.operands(&op.operands);
        let outputs: Vec<Type> = op.results.iter().map(|(_, ty)| ty.clone()).collect();
        let signature = format!("({}) -> {}", join(&inputs, ", "), results(&outputs));
        let is_uniform = count == 1 && inputs.iter().all(|ty| *ty == outputs[0]);

        match (&*op.name, op.attribute("value"), pretty(op, &operands)) {
            ("constant", Some(value @ Attribute::Dense(ty, _)), _)
                if outputs.first() == Some(ty) =>
            {
                self.text += "stablehlo.constant ";
                attribute(&mut self.text, "value", value);
            }
            (.., Some((text, true))) if is_uniform => {
                self.text += &format!("{text} : {}", outputs[0])
            }
            (.., Some((text, _))) => self.text += &format!("{text} : {signature}"),
            _ => self.generic(op, &operands, &signature),
        }
        if self.module.location(op.location).is_some() {
            let next = self.locations.len();
            self.text +=
                &format!(" loc(#loc{})", self.locations.entry(op.location).or_insert(next));
        }
        for (index, (id, ty)) in op.results.iter().enumerate() {
            let name = if count == 1 { format!("%{number}") } else { format!("%{number}#{index}") };
            self.values.insert(*id, (name, ty.clone()));
        }
    }

    fn generic(&mut self, op: &Operation, operands: &[String], signature: &str) {
        self.text += &format!("\"{}\"({})", names::with_dialect(&op.name), operands.join(", "));
        for (index, block) in op.blocks().enumerate() {
            self.text += if index == 0 { " ({" } else { ", {" };
            if !block.arguments.is_empty() {
                let arguments = self.arguments(&block.arguments);
                self.line(&format!("^bb0({arguments}):"));
            }
            self.block(block, "stablehlo.return");
            self.line(if index + 1 == op.regions.len() { "})" } else { "}" });
        }
        let entries = generic_attributes(op);
        if !entries.is_empty() {
            self.text += &format!(" {{{}}}", entries.join(", "));
        }
        self.text += &format!(" : {signature}");
    }
}

/// The op up to its types, and whether one type may stand for all.
fn pretty(op: &Operation, operands: &[String]) -> Option<(String, bool)> {
    let list = |name: &str| format!("[{}]", join(op.integers(name).unwrap_or_default(), ", "));
    let (mut pieces, own) = (operands.to_vec(), &*op.name);
    let is_elementwise =
        names::named(&names::UNARY, own).is_some() || names::named(&names::BINARY, own).is_some();
    match own {
        _ if is_elementwise => {}
        "convert" | "bitcast_convert" | "reshape" | "select" | "dynamic_update_slice" => {}
        "call" if op.attribute("name").is_none() => {
            return Some((
                format!("func.call @{}({})", name(op.text("callee").ok()?), pieces.join(", ")),
                false,
            ));
        }
        "compare" => {
            pieces.insert(0, op.text("comparison_direction").ok()?.into());
            pieces.extend(
                op.text("compare_type").ok().filter(|kind| *kind != "NOTYPE").map(String::from),
            );
        }
        "slice" => *pieces.first_mut()? += &format!(" [{}]", op.ranges().join(", ")),
        "dot_general" => {
            for role in ["batching", "contracting"] {
                let [lhs, rhs] =
                    ["lhs", "rhs"].map(|side| list(&format!("{side}_{role}_dimensions")));
                pieces.extend(
                    (lhs != "[]" || role == "contracting")
                        .then(|| format!("{role}_dims = {lhs} x {rhs}")),
                );
            }
        }
        "reduce" => {
            return applies(op, operands)
                .map(|text| (format!("{text} across dimensions = {}", list("dimensions")), false));
        }
        "broadcast_in_dim"
        | "dynamic_broadcast_in_dim"
        | "concatenate"
        | "dynamic_slice"
        | "iota"
        | "pad"
        | "transpose" => {
            for (_, keyword, name) in KEYWORDS.iter().filter(|entry| entry.0 == own) {
                let value =
                    if *keyword == "dim" { op.size(name).ok()?.to_string() } else { list(name) };
                pieces.push(format!("{keyword} = {value}"));
            }
        }
        _ => return None,
    }
    Some((format!("stablehlo.{own} {}", pieces.join(", ")), is_elementwise || own == "iota"))
}

fn applies(op: &Operation, operands: &[String]) -> Option<String> {
    let (block, [x, initial]) = (op.blocks().next()?, operands) else { return None };
    let [only] = &*block.operations else { return None };
    let is_plain = names::named(&names::BINARY, &only.name)?.is_combiner()
        && only.operands.iter().eq(block.arguments.iter().map(|argument| &argument.id))
        && block.returned.iter().eq(only.results.iter().map(|(id, _)| id));
    is_plain
        .then(|| format!("stablehlo.reduce({x} init: {initial}) applies stablehlo.{}", only.name))
}

fn generic_attributes(op: &Operation) -> Vec<String> {
    let (mut entries, mut nested) = (Vec::new(), Vec::new());
    if let Some((_, holder, kind, fields)) =
        DIMENSION_NUMBERS.iter().find(|entry| op.name.trim_start_matches("dynamic_") == entry.0)
    {
        nested.extend(fields.split(' '));
        let shown = nested.iter().filter_map(|&field| match op.attribute(field)? {
            Attribute::Number(value, _) => Some(format!("{field} = {value}")),
            list => list
                .integers()
                .filter(|axes| !axes.is_empty())
                .map(|axes| format!("{field} = [{}]", join(axes, ", "))),
        });
        entries.push(format!("{holder} = #stablehlo.{kind}<{}>", join(shown, ", ")));
    } else if matches!(&*op.name, "convolution" | "dynamic_conv") {
        nested.extend(
            CONVOLUTION_AXES
                .iter()
                .flat_map(|([first, second], spatial)| [first.1, second.1, spatial]),
        );
        let [input, kernel, output] = labels::write(op).map(|labels| labels.join(", "));
        entries
            .push(format!("dimension_numbers = #stablehlo.conv<[{input}]x[{kernel}]->[{output}]>"));
    }
    for (key, value) in
        op.attributes.0.iter().filter(|(key, value)| !nested.contains(&&**key) && is_shown(value))
    {
        entries.push(format!("{} = {}", name(key), attribute_text(key, value)));
    }
    entries
}

/// An empty list means the same as none, and a list of things that were not kept means nothing.
fn is_shown(value: &Attribute) -> bool {
    match value {
        Attribute::Other | Attribute::Signature(_) => false,
        Attribute::List(items) => {
            !items.is_empty() && value.is_shallow(4) && items.iter().all(is_shown)
        }
        _ => value.is_shallow(4),
    }
}

pub fn attribute_text(key: &str, value: &Attribute) -> String {
    let mut text = String::new();
    attribute(&mut text, key, value);
    text
}

fn attribute(text: &mut String, key: &str, value: &Attribute) {
    match value {
        Attribute::Number(value, dtype) => {
            let bytes = &mut [0; 16][..dtype.width()];
            value.write(*dtype, bytes);
            elements::write(text, *dtype, &[], bytes, Notation::Mlir);
            text.extend(
                (*dtype != DType::Pred).then(|| format!(" : {}", names::mlir_type(*dtype))),
            );
        }
        Attribute::Symbol(symbol) | Attribute::Text(symbol)
            if matches!(key, "callee" | "decomposition" | "called_computations") =>
        {
            *text += &format!("@{}", name(symbol))
        }
        Attribute::Text(string) | Attribute::Symbol(string) => *text += &quoted(string),
        Attribute::Word(case) => {
            match ENUMERATIONS.iter().find(|enumeration| enumeration.attribute == key) {
                Some(enumeration) => *text += &format!("#stablehlo<{} {case}>", enumeration.kind),
                None => *text += &quoted(case),
            }
        }
        Attribute::Integers(list) => {
            let is_flags = key == "window_reversal";
            let items = list
                .iter()
                .map(|&item| if is_flags { (item != 0).to_string() } else { item.to_string() });
            let colon = if list.is_empty() { "" } else { ": " };
            *text += &format!(
                "array<{}{colon}{}>",
                if is_flags { "i1" } else { "i64" },
                join(items, ", ")
            );
        }
        Attribute::Dense(ty, data) => {
            match &**data {
                Elements::Known(literal) => dense(text, ty, literal),
                Elements::Missing => *text += "dense_resource<__elided__>",
            }
            *text += &format!(" : {ty}");
        }
        Attribute::List(items) => {
            *text +=
                &format!("[{}]", join(items.iter().map(|item| attribute_text(key, item)), ", "))
        }
        Attribute::Dictionary(entries) => {
            let shown = entries.0.iter().filter(|(_, value)| is_shown(value));
            *text += &format!(
                "{{{}}}",
                join(
                    shown.map(|(key, value)| format!(
                        "{} = {}",
                        name(key),
                        attribute_text("", value)
                    )),
                    ", "
                )
            );
        }
        Attribute::Other | Attribute::Signature(_) => *text += "unit",
    }
}

fn dense(text: &mut String, ty: &Type, literal: &Literal) {
    let shape = literal.shape();
    let is_codes = matches!(ty.element(), Some(Element::Minifloat(..))) && shape.count() > 0;
    *text += "dense<";
    // Versions of MLIR disagree on how narrow elements are packed in hex.
    if is_codes
        || shape.count() > MOST_DECIMALS && shape.dtype != DType::Pred && !shape.dtype.is_sub_byte()
    {
        *text += "\"0x";
        faster_hex::hex_append_upper(literal.bytes(), text);
        *text += "\"";
    } else if shape.count() > 0 {
        elements::write(text, shape.dtype, &shape.dims, literal.bytes(), Notation::Mlir);
    }
    *text += ">";
}

fn location(Location { name, file, line }: &Location) -> String {
    let place = file.as_ref().map(|file| format!("{}:{}:0", quoted(file), line.unwrap_or(0)));
    match (name, place) {
        (Some(name), Some(place)) => format!("{}({place})", quoted(name)),
        (Some(name), None) => quoted(name),
        (None, place) => place.unwrap_or("unknown".into()),
    }
}

fn results(types: &[Type]) -> String {
    if let [only] = types { only.to_string() } else { format!("({})", join(types, ", ")) }
}

/// Quoted, unless it is an identifier.
fn name(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'));
    if is_plain { name.into() } else { quoted(name) }
}

fn quoted(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !matches!(byte, b'"' | b'\\') => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}
