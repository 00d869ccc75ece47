//! Fuzzes the reader of StableHLO text.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| rexla_fuzz::check(
    bytes,
    rexla_formats::Format::StableHloText
));
