//! A run's arguments, for as long as it is a job.
#![allow(unsafe_code)]

use crate::job::Saved;
use rustler::{Binary, Env, Term};
use std::cell::OnceCell;
use std::ptr::NonNull;

/// Its own references to a list of binaries.
pub struct Arguments {
    saved: Saved,
    /// Finding a model's data takes longer than its hook does, and a binary that starts inside a byte is
    /// copied each time. So it is found once, by the first worker.
    data: OnceCell<Vec<NonNull<[u8]>>>,
}

// SAFETY: the pointers are into binaries that `saved` keeps, and that nothing writes to.
unsafe impl Send for Arguments {}

impl Arguments {
    pub fn new(binaries: Term) -> Self {
        Self { saved: Saved::new(binaries), data: OnceCell::new() }
    }

    pub fn data(&self) -> Vec<&[u8]> {
        let find = |list: Term| binaries_of(list).iter().map(|own| own.as_slice().into()).collect();
        let data = self.data.get_or_init(|| self.saved.read(find));
        // SAFETY: an environment of no process is never collected. Its binaries' data stays where it is until
        // it is cleared or freed, which needs `self`.
        data.iter().map(|own| unsafe { own.as_ref() }).collect()
    }

    /// Gives `use_them` a function that copies the term at an index to `env`.
    pub fn with_terms<'a, T>(
        &self,
        env: Env<'a>,
        use_them: impl FnOnce(&dyn Fn(usize) -> Term<'a>) -> T,
    ) -> T {
        self.saved.read(|list| {
            let (terms, all) =
                (OnceCell::new(), || list.decode::<Vec<Term>>().expect("it is a list"));
            use_them(&|index| terms.get_or_init(all)[index].in_env(env))
        })
    }
}

pub fn binaries_of(list: Term) -> Vec<Binary> {
    list.decode().expect("it was seen to be a list of binaries")
}
