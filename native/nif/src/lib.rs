//! The functions of `Rexla.Native`. This is the only crate that knows the BEAM.
//!
//! Ops arrive as data, through one function. Whatever can take long is a [job], and takes a tag
//! for its reply. Dirty schedulers only copy, compare and decode. A
//! function whose time depends on its input comes twice: `_briefly` gives `nil` unless it is quick.

mod arguments;
mod binary;
mod buffer;
mod builder;
mod charge;
mod computation;
mod elements;
mod error;
mod formats;
mod garbage;
mod host;
mod janitor;
mod job;
#[cfg(target_os = "linux")]
mod pages;
mod pictures;
mod profile;
mod request;
mod run;
mod simulation;
mod terms;
mod time_slices;
mod weight;

use rustler::{Env, Term};

fn load(_: Env, _: Term) -> bool {
    // A panic reaches the caller as an exception, so it need not be printed as well.
    std::panic::set_hook(Box::new(|_| ()));
    true
}

rustler::init!("Elixir.Rexla.Native", load = load);
