//! Prints an exported module. HLO has one value to an instruction and no captures, so wherever
//! the module has several, or a block uses values from outside, they go into a tuple.

use super::{KEYS, PADDING, WINDOW, opcode};
use crate::elements::{self, Notation};
use crate::module::{Attribute, Block, Elements, Function, Module, Operation, ValueId};
use crate::names::{CONVOLUTION_AXES, join};
use crate::{labels, mlir_text};
use rexla_hlo::Location;
use rexla_tensor::Shape;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone)]
struct Named {
    name: String,
    shape: Shape,
}

struct Writer<'a> {
    module: &'a Module,
    text: String,
    functions: FxHashMap<&'a str, &'a Function>,
    written: FxHashSet<&'a str>,
    count: usize,
}

/// The computation being written.
#[derive(Default)]
struct Listing {
    lines: Vec<String>,
    values: FxHashMap<ValueId, Named>,
}

impl Module {
    /// Only for what [`export`](crate::export) gave.
    pub fn to_hlo(&self) -> String {
        let functions = self.functions.iter().map(|function| (&*function.name, function)).collect();
        let mut writer = Writer {
            module: self,
            text: format!("HloModule {}\n", self.name),
            functions,
            written: FxHashSet::default(),
            count: 0,
        };
        writer.computation("ENTRY %main", &self.functions[0].body, None, true);
        writer.text
    }
}

fn packed_shape(values: &[Named]) -> Shape {
    match values {
        [only] => only.shape.clone(),
        _ => Shape::Tuple(values.iter().map(|value| value.shape.clone()).collect()),
    }
}

impl<'a> Writer<'a> {
    fn add(
        &mut self,
        body: &mut Listing,
        shape: Shape,
        opcode: &str,
        inside: &str,
        attributes: &[String],
    ) -> Named {
        self.count += 1;
        let name = format!("%{opcode}.{}", self.count);
        let attributes: String =
            attributes.iter().map(|attribute| format!(", {attribute}")).collect();
        body.lines.push(format!("{name} = {shape} {opcode}({inside}){attributes}"));
        Named { name, shape }
    }

    fn tuple(&mut self, body: &mut Listing, values: &[Named]) -> Named {
        let shape = Shape::Tuple(values.iter().map(|value| value.shape.clone()).collect());
        self.add(body, shape, "tuple", &names(values), &[])
    }

    fn pack(&mut self, body: &mut Listing, values: &[Named]) -> Named {
        if let [only] = values { only.clone() } else { self.tuple(body, values) }
    }

    fn unpack(&mut self, body: &mut Listing, value: Named) -> Vec<Named> {
        let Shape::Tuple(shapes) = &value.shape else { return vec![value] };
        let element = |(index, shape): (usize, &Shape)| {
            self.add(
                body,
                shape.clone(),
                "get-tuple-element",
                &value.name,
                &[format!("index={index}")],
            )
        };
        shapes.iter().enumerate().map(element).collect()
    }

    /// With `packed`, one parameter of that shape holds those values.
    fn computation(
        &mut self,
        title: &str,
        block: &'a Block,
        packed: Option<(&[ValueId], Shape)>,
        is_entry: bool,
    ) {
        let mut body = Listing::default();
        if let Some((ids, shape)) = packed {
            let parameter = self.add(&mut body, shape, "parameter", "0", &[]);
            let values = self.unpack(&mut body, parameter);
            body.values.extend(ids.iter().copied().zip(values));
        } else {
            for (number, argument) in block.arguments.iter().enumerate() {
                let parameter = self.add(
                    &mut body,
                    argument.ty.shape().clone(),
                    "parameter",
                    &number.to_string(),
                    &[],
                );
                body.values.insert(argument.id, parameter);
            }
        }
        block.operations.iter().for_each(|op| self.operation(&mut body, op));
        let returned = body.named(&block.returned);
        let root = if is_entry {
            self.tuple(&mut body, &returned)
        } else {
            self.pack(&mut body, &returned)
        };

        self.text += &format!("\n{title} {{\n");
        for line in body.lines {
            rexla_scheduler::tick();
            let is_root = line.strip_prefix(&root.name).is_some_and(|rest| rest.starts_with(' '));
            self.text.extend([if is_root { "  ROOT " } else { "  " }, &line, "\n"]);
        }
        self.text += "}\n";
        rexla_scheduler::drop_each(body.values);
    }

    fn region(&mut self, block: &'a Block, packed: Option<(&[ValueId], Shape)>) -> String {
        self.count += 1;
        let name = format!("%region.{}", self.count);
        self.computation(&name, block, packed, false);
        name
    }

    fn operation(&mut self, body: &mut Listing, op: &'a Operation) {
        rexla_scheduler::tick();
        let (mut operands, mut code) = (body.named(&op.operands), opcode(&op.name));
        let results = op
            .results
            .iter()
            .map(|(_, ty)| Named { name: String::new(), shape: ty.shape().clone() });
        let results: Vec<Named> = results.collect();
        let (mut shape, mut attributes) = (packed_shape(&results), attributes(op, &operands));
        match &*op.name {
            "while" => {
                operands = vec![self.pack(body, &operands)];
                for (key, block) in ["condition", "body"].into_iter().zip(op.blocks()) {
                    let ids: Vec<ValueId> =
                        block.arguments.iter().map(|argument| argument.id).collect();
                    attributes
                        .push(format!("{key}={}", self.region(block, Some((&ids, shape.clone())))));
                }
            }
            "if" | "case" => {
                let ids = op.captures();
                let captured = self.pack(body, &body.named(&ids));
                let names: Vec<String> = op
                    .blocks()
                    .map(|block| self.region(block, Some((&ids, captured.shape.clone()))))
                    .collect();
                attributes.push(match &*op.name {
                    "if" => {
                        format!("true_computation={}, false_computation={}", names[0], names[1])
                    }
                    _ => format!("branch_computations={{{}}}", names.join(", ")),
                });
                operands.extend(vec![captured; names.len()]);
                code = "conditional".into();
            }
            "call" | "composite" => {
                let callee = self.functions
                    [op.text("callee").or(op.text("decomposition")).expect("an export names it")];
                if self.written.insert(&callee.name) {
                    self.computation(&format!("%{}", callee.name), &callee.body, None, false);
                }
                attributes.insert(0, format!("to_apply=%{}", callee.name));
                code = "call".into();
            }
            "infeed" => {
                shape =
                    Shape::Tuple([packed_shape(&results[..results.len() - 1]), Shape::Token].into())
            }
            "outfeed" => {
                let token = operands.split_off(operands.len() - 1);
                operands = [vec![self.pack(body, &operands)], token].concat();
                attributes.push(format!("outfeed_shape={}", operands[0].shape));
            }
            "rng" => operands.truncate(2),
            _ => {
                let keys: &[&str] =
                    if op.regions.len() == 2 { &["select", "scatter"] } else { &["to_apply"] };
                attributes.extend(
                    keys.iter()
                        .zip(op.blocks())
                        .map(|(key, block)| format!("{key}={}", self.region(block, None))),
                );
            }
        }
        attributes.extend(self.module.location(op.location).map(|own| metadata(own)));
        let mut inside = names(&operands);
        if let Some(Attribute::Dense(_, data)) = op.attributes.get("value")
            && let Elements::Known(literal) = &**data
        {
            elements::write(
                &mut inside,
                literal.shape().dtype,
                &literal.shape().dims,
                literal.bytes(),
                Notation::Hlo,
            );
        }
        let value = self.add(body, shape, &code, &inside, &attributes);
        let values = self
            .unpack(body, value)
            .into_iter()
            .flat_map(|value| self.unpack(body, value))
            .collect::<Vec<_>>();
        body.values.extend(op.results.iter().map(|(id, _)| *id).zip(values));
    }
}

impl Listing {
    fn named(&self, ids: &[ValueId]) -> Vec<Named> {
        ids.iter().map(|id| self.values[id].clone()).collect()
    }
}

fn names(values: &[Named]) -> String {
    join(values.iter().map(|value| &value.name), ", ")
}

fn metadata(Location { name, file, line }: &Location) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !matches!(byte, b'"' | b'\\') => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let text =
        |key, text: &String| format!("{key}=\"{}\"", text.bytes().map(escape).collect::<String>());
    let fields = [
        name.as_ref().map(|name| text("op_name", name)),
        file.as_ref().map(|file| text("source_file", file)),
        line.map(|line| format!("source_line={line}")),
    ];
    format!("metadata={{{}}}", join(fields.into_iter().flatten(), " "))
}

fn attributes(op: &Operation, operands: &[Named]) -> Vec<String> {
    let list = |name: &str| op.integers(name).unwrap_or_default();
    let mut shown = Vec::new();
    match &*op.name {
        "constant" | "call" => return shown,
        "slice" => {
            return vec![format!(
                "slice={{{}}}",
                join(op.ranges().iter().map(|range| format!("[{range}]")), ", ")
            )];
        }
        "pad" => {
            let [low, high, interior] = PADDING.map(list);
            let axes = (0..low.len())
                .map(|axis| format!("{}_{}_{}", low[axis], high[axis], interior[axis]));
            return vec![format!("padding={}", join(axes, "x"))];
        }
        "composite" => {
            let own = op
                .attributes
                .get("composite_attributes")
                .map(|value| mlir_text::attribute_text("", value));
            let (own, name) = (own.unwrap_or_default(), op.text("name").unwrap_or_default());
            let fields = format!(
                "composite.attributes={own},composite.name=\"{name}\",composite.version=\"1\""
            );
            // XLA cannot turn a composite with a tuple for a result back into StableHLO.
            shown.extend((op.results.len() == 1).then(|| "is_composite=true".into()));
            shown.push(format!("frontend_attributes={{{fields}}}"));
            return shown;
        }
        "reduce_window" => return vec![window(op, list("window_dimensions"), 1)],
        "convolution" => {
            let kernel = &operands[1].shape.leaves()[0].dims;
            shown.push(window(
                op,
                list(CONVOLUTION_AXES[1].1)
                    .iter()
                    .map(|&axis| kernel[axis as usize] as i64)
                    .collect(),
                0,
            ));
            let [input, kernel, output] = labels::write(op).map(|labels| labels.concat());
            shown.push(format!("dim_labels={input}_{kernel}->{output}"));
            if op.attribute("precision_config").is_some() {
                shown.push("operand_precision={highest,highest}".into());
            }
        }
        _ => {}
    }
    for (name, value) in op
        .attributes
        .0
        .iter()
        .filter(|(name, _)| *op.name != *"convolution" || name.ends_with("_count"))
    {
        let key = KEYS
            .iter()
            .find(|entry| (entry.0, entry.2) == (&*op.name, &**name))
            .map_or(&**name, |entry| entry.1);
        shown.push(match value {
            Attribute::Word(case) if key == "distribution" => {
                format!("{key}=rng_{}", case.to_lowercase())
            }
            Attribute::Word(case) => format!("{key}={case}"),
            Attribute::Number(value, _) if key == "dimensions" => format!("{key}={{{value}}}"),
            Attribute::Number(..) => {
                format!("{key}={}", mlir_text::attribute_text("", value).trim_end_matches(" : i64"))
            }
            _ => format!("{key}={{{}}}", join(list(name), ",")),
        });
    }
    shown
}

/// `column` picks the attributes' names from [`WINDOW`].
fn window(op: &Operation, sizes: Vec<i64>, column: usize) -> String {
    let fields = WINDOW.iter().filter_map(|(key, names)| {
        let values =
            if *key == "size" { sizes.clone() } else { op.integers(names[column]).ok()? };
        let default = i64::from(!matches!(*key, "pad" | "rhs_reversal"));
        let axes = values.chunks(if *key == "pad" { 2 } else { 1 }).map(|axis| join(axis, "_"));
        values
            .iter()
            .any(|&value| *key == "size" || value != default)
            .then(|| format!("{key}={}", join(axes, "x")))
    });
    format!("window={{{}}}", join(fields, " "))
}
