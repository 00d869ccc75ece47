//! Locations. They may be used by a name that is defined only at the end of the file.

use super::Parser;
use crate::cursor::{Reader, SQUARE};
use crate::error::Result;
use crate::module::LocationId;
use rexla_hlo::{Location, limits};
use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Locations<'a> {
    /// What each says itself, and the one that says the rest.
    entries: Vec<(Location, LocationId)>,
    aliases: FxHashMap<&'a str, u32>,
}

impl<'a> Locations<'a> {
    fn add(&mut self, own: Location, rest: LocationId) -> u32 {
        self.entries.push((own, rest));
        self.entries.len() as u32 - 1
    }

    fn alias(&mut self, name: &'a str) -> u32 {
        let id =
            self.aliases.get(name).copied().unwrap_or_else(|| self.add(Location::default(), None));
        *self.aliases.entry(name).or_insert(id)
    }

    pub fn define(&mut self, name: &'a str, location: LocationId) {
        let id = self.alias(name);
        self.entries[id as usize].1 = location;
    }

    /// Each gets the outermost name and the innermost file.
    pub fn resolve(&self) -> Vec<Option<Arc<Location>>> {
        let resolve = |entry| {
            let next =
                |(_, rest): &&(Location, LocationId)| rest.map(|id| &self.entries[id as usize]);
            let chain = || {
                std::iter::successors(Some(entry), next).take(limits::NESTING).map(|(own, _)| own)
            };
            let (name, place) =
                (chain().find_map(|own| own.name.clone()), chain().find(|own| own.file.is_some()));
            Some(Location { name, ..place.cloned().unwrap_or_default() })
                .filter(|x| *x != Location::default())
                .map(Arc::new)
        };
        self.entries.iter().map(resolve).collect()
    }
}

impl Parser<'_> {
    /// The `loc(...)` that may follow an op or an argument.
    pub(super) fn location(&mut self) -> Result<LocationId> {
        if !self.cursor.eat("loc(") {
            return Ok(None);
        }
        self.location_until(")")
    }

    fn location_until(&mut self, close: &str) -> Result<LocationId> {
        self.cursor.enter()?;
        let location = self.inner_location()?;
        self.cursor.leave();
        self.cursor.expect(close).map(|()| location)
    }

    fn inner_location(&mut self) -> Result<LocationId> {
        if self.cursor.eat("#") {
            return Ok(Some(self.locations.alias(self.cursor.word()?)));
        } else if self.cursor.eat_word("unknown") {
            return Ok(None);
        } else if self.cursor.eat("callsite(") {
            // Callers can nest deeper than anything else may, and are not needed.
            let callee = self.location_until("at")?;
            while !self.cursor.eat(")") {
                self.cursor.skip_group()?;
            }
            return Ok(callee);
        } else if self.cursor.eat_word("fused") {
            if self.cursor.sees("<") {
                self.cursor.skip_group()?;
            }
            return Ok(self.list(SQUARE, Self::inner_location)?.into_iter().flatten().last());
        }
        let text = Some(crate::module::shortened(&self.cursor.string(16)?));
        if !self.cursor.eat(":") {
            let rest = if self.cursor.eat("(") { self.location_until(")")? } else { None };
            return Ok(Some(
                self.locations.add(Location { name: text, file: None, line: None }, rest),
            ));
        }
        let line = Some(self.cursor.integer()?);
        while self.cursor.eat_word("to") | self.cursor.eat(":") {
            self.cursor.integer::<u64>()?;
        }
        Ok(Some(self.locations.add(Location { name: None, file: text, line }, None)))
    }
}
