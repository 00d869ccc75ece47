//! The functions of `Rexla.Native`. This is the only crate that knows the BEAM.
//!
//! Ops arrive as data, through one function. Whatever can take long runs on a dirty scheduler.

mod binary;
mod buffer;
mod builder;
mod computation;
mod error;
mod formats;
mod pictures;
mod profile;
mod request;
mod run;
mod terms;

use rexla_kernels::{parallel, simd};
use rustler::{Env, NifResult, Term};

#[rustler::nif(schedule = "DirtyCpu")]
fn set_threads(threads: usize) -> NifResult<rustler::Atom> {
    error::guarded(|| Ok(parallel::set_threads(threads).map(|()| rustler::types::atom::ok())?))
}

/// The instruction set and the number of threads in use.
#[rustler::nif]
fn host() -> (&'static str, usize) {
    (simd::instruction_set().name(), parallel::threads_for(usize::MAX))
}

fn load(_: Env, _: Term) -> bool {
    // A panic reaches the caller as an exception, so it need not be printed as well.
    std::panic::set_hook(Box::new(|_| ()));
    true
}

rustler::init!("Elixir.Rexla.Native", load = load);
