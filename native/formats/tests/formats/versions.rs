//! Bytecode of every version says what its text twin says.

use crate::folder::files;
use rexla_formats::Source;
use rexla_formats::module::{Attribute, Block, Type};

/// Ops, how their values connect, their types, and for ops that run their attributes.
fn compare(text: &Block, bytecode: &Block, ids: &mut Vec<(u32, u32)>, context: &str) {
    let same_type = |a: &Type, b: &Type| {
        assert!(a == b || a.foreign().is_some() && b.foreign().is_some(), "{context}: {a} and {b}")
    };
    assert_eq!(
        (text.arguments.len(), text.operations.len()),
        (bytecode.arguments.len(), bytecode.operations.len()),
        "{context}"
    );
    for (a, b) in text.arguments.iter().zip(&bytecode.arguments) {
        same_type(&a.ty, &b.ty);
        ids.push((a.id, b.id));
    }
    let same_values = |a: &[u32], b: &[u32], ids: &[(u32, u32)]| {
        assert!(
            a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| ids.contains(&(a, b))),
            "{context}"
        );
    };
    for (a, b) in text.operations.iter().zip(&bytecode.operations) {
        assert_eq!(
            (&a.name, a.results.len(), a.regions.len()),
            (&b.name, b.results.len(), b.regions.len()),
            "{context}"
        );
        same_values(&a.operands, &b.operands, ids);
        for (name, value) in &a.attributes.0 {
            let plain = |value: &Attribute| {
                (
                    value.integers().or(value.integer().map(|x| vec![x])),
                    value.text().map(String::from),
                )
            };
            if let Some(other) =
                b.attribute(name).filter(|_| !matches!(&**name, "algorithm" | "precision"))
            {
                assert!(
                    value == other || plain(value) == plain(other),
                    "{context}: {name} is {value:?} and {other:?}"
                );
            }
        }
        a.blocks().zip(b.blocks()).for_each(|(a, b)| compare(a, b, ids, context));
        for (a, b) in a.results.iter().zip(&b.results) {
            same_type(&a.1, &b.1);
            ids.push((a.0, b.0));
        }
    }
    same_values(&text.returned, &bytecode.returned, ids);
}

#[test]
fn every_version_reads() {
    let (Some(texts), Some(artifacts)) = (files("vhlo", "mlir"), files("vhlo", "bc")) else {
        return;
    };
    assert_eq!((texts.len(), artifacts.len()), (32, 32));
    for ((name, text), (_, artifact)) in texts.iter().zip(&artifacts) {
        let [text, bytecode] = [text, artifact].map(|bytes| {
            Source::read(bytes).unwrap_or_else(|error| panic!("{name}: {error}")).module
        });
        assert!(
            bytecode.functions.len() > 150 && bytecode.functions.len() == text.functions.len(),
            "{name}"
        );
        for (a, b) in text.functions.iter().zip(&bytecode.functions) {
            assert_eq!(a.name, b.name);
            compare(&a.body, &b.body, &mut Vec::new(), &format!("{name}, {}", a.name));
        }
        let printed = bytecode.to_text();
        let reread =
            Source::read(printed.as_bytes()).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(reread.module.functions.len(), text.functions.len());
    }
}
