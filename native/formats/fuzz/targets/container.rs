//! Fuzzes the reader of `jax.export` files.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| rexla_fuzz::check(
    bytes,
    rexla_formats::Format::JaxExport
));
