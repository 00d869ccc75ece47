//! Ops in their pretty syntax. Nearly all are operands and keywords in some order, then types, so
//! one loop reads them, and with them those of StableHLO that it does not know.

use super::{KEYWORDS, Parser};
use crate::cursor::{BRACES, PARENS, Reader, SQUARE};
use crate::error::Result;
use crate::module::{Argument, Attribute, Attributes, Block, Body, Operation, Type, ValueId};
use crate::names;

type Operands = Vec<(ValueId, Type)>;

impl Parser<'_> {
    /// Gives the types of the op's `count` results.
    pub(super) fn pretty(&mut self, op: &mut Operation, count: usize) -> Result<Vec<Type>> {
        match &*op.name {
            "while" => return self.while_loop(op),
            "reduce" => return self.reduce(op),
            "unrealized_conversion_cast" => return self.unknown(op, count),
            name if names::is_of_another_dialect(name) => return self.unknown(op, count),
            // A quantised one has its generic form without the quotes.
            "constant" | "chlo.constant" if !self.cursor.sees("(") => {
                self.optional_dictionary(op)?;
                let (start, value) = (self.cursor.start(), self.attribute()?);
                let Attribute::Dense(ty, _) = value.clone() else {
                    return Err(crate::Error::at(start, "expected a dense constant"));
                };
                op.attributes.set("value", value);
                return Ok(vec![ty]);
            }
            _ => {}
        }
        let mut operands = Vec::new();
        while !self.cursor.eat(":") {
            if count == 0 && self.ends_here(op, &operands) {
                return self.take_operands(op, operands, None).map(|()| Vec::new());
            }
            self.piece(op, &mut operands)?;
        }
        let types = self.result_types(op, operands, count)?;
        self.optional_dictionary(op)?;
        Ok(types)
    }

    /// Only an op with no results can go without types.
    fn ends_here(&mut self, op: &Operation, operands: &Operands) -> bool {
        let is_check = op.name.ends_with("_const")
            && op.attribute("value").is_some()
            && !self.cursor.sees(",")
            && !self.cursor.sees("{");
        is_check || operands.is_empty() && (self.cursor.sees("}") || self.cursor.sees("loc("))
    }

    fn optional_dictionary(&mut self, op: &mut Operation) -> Result<()> {
        if self.cursor.sees("{") { self.dictionary(&mut op.attributes) } else { Ok(()) }
    }

    fn result_types(
        &mut self,
        op: &mut Operation,
        operands: Operands,
        count: usize,
    ) -> Result<Vec<Type>> {
        if self.cursor.sees("(") {
            let [inputs, outputs] = self.signature()?;
            return self.take_operands(op, operands, Some(&inputs)).map(|()| outputs);
        }
        let mut types = self.type_list()?;
        let has_arrow = self.cursor.eat("->");
        self.take_operands(op, operands, (has_arrow || *op.name == *"return").then_some(&types))?;
        if has_arrow {
            self.types()
        } else {
            Ok(types.split_off(types.len().saturating_sub(count)))
        }
    }

    fn type_list(&mut self) -> Result<Vec<Type>> {
        let mut types = vec![self.ty()?];
        while self.cursor.eat(",") {
            types.push(self.ty()?);
        }
        Ok(types)
    }

    fn piece(&mut self, op: &mut Operation, operands: &mut Operands) -> Result<()> {
        let mut ahead = self.cursor.clone();
        match self.cursor.peek() {
            Some(b'%') => operands.push(self.operand()?),
            Some(b'(') if ahead.eat("(") && ahead.sees("{") => op.regions = self.regions()?,
            Some(b',' | b'(' | b')') => self.cursor.at += 1,
            Some(b'{') if ahead.eat("{") && matches!(ahead.peek(), Some(b'^' | b'%')) => {
                op.regions.push(Body::Block(self.block(Vec::new())?))
            }
            Some(b'{') => self.dictionary(&mut op.attributes)?,
            Some(b'[') if *op.name == *"slice" => self.ranges(&mut op.attributes)?,
            Some(b'[') if *op.name == *"get_tuple_element" => op
                .attributes
                .set("index", self.cursor.list(SQUARE, |cursor| cursor.integer::<i64>())?),
            Some(b'<') if ahead.eat("<") && ahead.sees("{") => {
                self.properties(&mut op.attributes)?
            }
            Some(b'[' | b'<') => self.cursor.skip_group()?,
            Some(b'@') => op.attributes.set(
                if *op.name == *"call" { "callee" } else { "call_target_name" },
                self.attribute()?,
            ),
            Some(b'"') => op.attributes.set("name", self.attribute()?),
            _ if self.cursor.sees("dense<") => op.attributes.set("value", self.attribute()?),
            _ => {
                let word = self
                    .cursor
                    .word()
                    .map_err(|_| self.cursor.expected("`:` and the op's types"))?;
                if self.cursor.eat("=") {
                    return self.keyword(op, word);
                }
                let is_first = op.attribute("comparison_direction").is_none();
                match word {
                    _ if op.name.ends_with("compare") && op.attributes.0.len() < 2 => {
                        op.attributes.set(
                            if is_first { "comparison_direction" } else { "compare_type" },
                            Attribute::word(word),
                        )
                    }
                    "attributes" | "inits" => {}
                    _ if op.name.contains('.') && !word.contains('.') => {}
                    _ => {
                        return Err(crate::Error::at(
                            ahead.start(),
                            "expected `:` and the op's types",
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    fn keyword(&mut self, op: &mut Operation, keyword: &str) -> Result<()> {
        match keyword {
            "dim_numbers" => self.convolution_axes(&mut op.attributes)?,
            "window" => {
                let names = [
                    ("stride", "window_strides"),
                    ("pad", "padding"),
                    ("lhs_dilate", "lhs_dilation"),
                    ("rhs_dilate", "rhs_dilation"),
                    ("reverse", "window_reversal"),
                ];
                for (field, value) in self.list(BRACES, Self::entry)? {
                    let known = names.iter().find(|(own, _)| **own == *field);
                    op.attributes.set(
                        known.ok_or_else(|| op.error(format!("a window has no {field}")))?.1,
                        value,
                    );
                }
            }
            "batching_dims" | "contracting_dims" => {
                let role = keyword.trim_end_matches("_dims");
                op.attributes.set(&format!("lhs_{role}_dimensions"), self.attribute()?);
                self.cursor.expect("x")?;
                op.attributes.set(&format!("rhs_{role}_dimensions"), self.attribute()?);
            }
            "format" => {
                for (letter, name) in [("e", "exponent_bits"), ("m", "mantissa_bits")] {
                    self.cursor.expect(letter)?;
                    op.attributes.set(name, self.cursor.integer::<i64>()?);
                }
            }
            _ => {
                let known =
                    KEYWORDS.iter().find(|entry| (entry.0, entry.1) == (&*op.name, keyword));
                let is_number = matches!(self.cursor.peek(), Some(b'0'..=b'9' | b'-'));
                let value = if is_number { self.number(false)? } else { self.attribute()? };
                op.attributes.set(known.map_or(keyword, |entry| entry.2), value);
            }
        }
        Ok(())
    }

    fn ranges(&mut self, attributes: &mut Attributes) -> Result<()> {
        attributes.set_ranges(&self.cursor.list(SQUARE, |cursor| cursor.range())?);
        Ok(())
    }

    fn while_loop(&mut self, op: &mut Operation) -> Result<Vec<Type>> {
        let state = self.list(PARENS, |parser| {
            let name = parser.value_name()?;
            parser.cursor.expect("=").and_then(|()| Ok((name, parser.operand()?)))
        })?;
        let (names, operands): (Vec<_>, Vec<_>) = state.into_iter().unzip();
        let types = if self.cursor.eat(":") { self.type_list()? } else { Vec::new() };
        self.take_operands(op, operands, Some(&types))?;
        self.keyword_attributes(&mut op.attributes)?;
        for keyword in ["cond", "do"] {
            self.cursor.expect(keyword)?;
            let declared = names.iter().zip(&types).map(|(&name, ty)| (name, ty.clone(), None));
            op.regions.push(Body::Block(self.block(declared.collect())?));
        }
        Ok(types)
    }

    fn reduce(&mut self, op: &mut Operation) -> Result<Vec<Type>> {
        let (mut arrays, mut initial) = (Vec::new(), Vec::new());
        while self.cursor.eat("(") {
            arrays.push(self.operand()?);
            self.cursor.expect("init").and_then(|()| self.cursor.expect(":"))?;
            initial.push(self.operand()?);
            self.cursor.expect(")")?;
            self.cursor.eat(",");
        }
        let applied =
            if self.cursor.eat_word("applies") { Some(self.cursor.word()?) } else { None };
        ["across", "dimensions", "="].into_iter().try_for_each(|word| self.cursor.expect(word))?;
        op.attributes.set("dimensions", self.attribute()?);
        self.optional_dictionary(op)?;
        self.cursor.expect(":")?;
        let scalar = initial.first().map(|(_, ty)| ty.clone());
        let types = self.result_types(op, [arrays, initial].concat(), 1)?;

        let block = match (applied, scalar) {
            (Some(name), Some(ty)) => self.applying(op, names::without_dialect(name), ty),
            _ => {
                self.cursor.expect("reducer")?;
                let (mut accumulators, mut elements) = (Vec::new(), Vec::new());
                while self.cursor.sees("(") {
                    let mut pair = self.list(PARENS, Self::argument)?.into_iter();
                    accumulators.extend(pair.next());
                    elements.extend(pair);
                }
                self.block([accumulators, elements].concat())?
            }
        };
        op.regions.push(Body::Block(block));
        Ok(types)
    }

    /// The block that `applies name` stands for.
    fn applying(&mut self, reduce: &Operation, name: &str, ty: Type) -> Block {
        let [a, b, result] = [(); 3].map(|()| self.new_value());
        let operation = Operation {
            name: name.into(),
            operands: [a, b][..].into(),
            results: [(result, ty.clone())].into(),
            offset: reduce.offset,
            line: reduce.line,
            ..Operation::default()
        };
        let arguments = [a, b].map(|id| Argument { id, ty: ty.clone(), location: None }).into();
        Block { arguments, operations: vec![operation], returned: vec![result] }
    }
}
