//! Choosing who does a job's arithmetic: the fused kernels wherever they can, and else libtorch.

use tch::{Device, Kind};
use waymark_decoder::Spec;
use waymark_kind::Job;

use crate::runtime::Placement;

/// The kernels hold a head's whole score matrix in memory while they train.
pub const LONGEST_TRAINED_ROW: usize = 4096;

/// Who does the arithmetic. The two round differently.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    Fused,
    /// With what kept the kernels from it.
    Libtorch(&'static str),
}

impl Backend {
    /// The back end for a decoder of `spec`. `needs` has each feature that the kernels lack, after
    /// whether the job uses it.
    pub fn choose(spec: &Spec, placement: Placement, needs: &[(bool, &'static str)]) -> Self {
        let own =
            [(placement.device != Device::Cpu, "a GPU"), (placement.kind != Kind::Float, "bf16")];
        let lacking = own.iter().chain(needs).find_map(|(used, what)| used.then_some(*what));
        lacking.or_else(|| waymark_kernels::unsupported(spec)).map_or(Self::Fused, Self::Libtorch)
    }

    /// Puts the choice in `job`'s record, and the reason for libtorch in its log.
    pub fn announce(self, job: &Job) {
        job.note("backend", if self == Self::Fused { "fused" } else { "libtorch" });
        if let Self::Libtorch(what) = self {
            eprintln!("computing with libtorch and not the fused kernels, because of {what}");
        }
    }
}
