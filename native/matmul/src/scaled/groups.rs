//! Counts through groups of scales, where a division for each step would cost as much as the step.

/// The group of each step in turn. The first step's counts as 0.
#[derive(Clone, Copy)]
pub struct Groups {
    group: usize,
    remaining: usize,
    steps_per_group: usize,
}

impl Groups {
    #[inline(always)]
    pub fn from_step(first: usize, steps_per_group: usize) -> Self {
        Self { group: 0, remaining: steps_per_group - first % steps_per_group, steps_per_group }
    }
}

impl Iterator for Groups {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.remaining == 0 {
            (self.group, self.remaining) = (self.group + 1, self.steps_per_group);
        }
        self.remaining -= 1;
        Some(self.group)
    }
}
