//! The `model.ppo` kind.

use waymark_graph::GRAPH;
use waymark_kind::{ANY, Kind, Output, ParamError, Port, TABLE, Wiring, columns};

use crate::extended::Addition;
use crate::parameters::parameters;
use crate::training::{CHECKPOINT, CHECKPOINTS, check_tuning, with_training_fields};
use crate::{Lora, Reward, Schedule};

with_training_fields! {
    /// Fine-tunes a checkpoint by proximal policy optimisation, rewarding what it samples for
    /// following a graph, for matching a column, or as a script says. The model that it starts from is always kept, as epoch 0. A run that
    /// is stopped goes on from its last saved state.
    pub struct Ppo {
        /// The epoch of the checkpoint to start from. Left out, the last one.
        pub epoch: Option<u32> = None,
        /// Trains low-rank adapters, and merges them into each checkpoint. Left out, every weight
        /// is trained.
        pub lora: Option<Lora> = None,
        /// The weights of the terms that add up to a path's reward.
        pub reward: Reward = Reward {
            valid_edges: 0.25,
            arrived: 0.25,
            correct: 0.5,
            shortest: 0.0,
            extra_hops: -0.05,
        },
        /// The weight of the per-token KL penalty against the model that training began at.
        #[schemars(range(min = 0))]
        pub kl: f64 = 0.02,
        /// The most tokens in a rollout. One that is cut short has not arrived.
        #[schemars(range(min = 1, max = 65_536))]
        pub max_new_tokens: u32 = 24,
        /// What the logits are divided by, in sampling and in the objective.
        #[schemars(extend("exclusiveMinimum" = 0))]
        pub temperature: f64 = 1.0,
        /// The discount of each later token's reward.
        #[schemars(range(min = 0, max = 1))]
        pub gamma: f64 = 1.0,
        /// GAE's mix of the value head's estimate (0) and the sampled return (1).
        #[schemars(range(min = 0, max = 1))]
        pub lambda: f64 = 0.95,
        /// How far from 1 a token's probability ratio can go before the objective is clipped.
        #[schemars(extend("exclusiveMinimum" = 0))]
        pub clip_range: f64 = 0.2,
        /// The weight of the value head's loss.
        #[schemars(range(min = 0))]
        pub value_loss: f64 = 0.1,
        /// The weight of the bonus for the policy's entropy.
        #[schemars(range(min = 0))]
        pub entropy: f64 = 0.0,
        /// The prompts in a step. Each gets one rollout.
        #[schemars(range(min = 1, max = 16_777_216))]
        pub batch: u32 = 256,
        /// The passes over a step's rollouts, each in a new order.
        #[schemars(range(min = 1, max = 1024))]
        pub passes: u32 = 2,
        /// The rollouts in one update of the weights.
        #[schemars(range(min = 1))]
        pub minibatch: u32 = 64,
        /// The rollouts in memory at once. Left out, it is as many as hold 4,096 tokens on a CPU,
        /// or as fit in a GPU's free memory. It is halved if memory runs out.
        #[schemars(range(min = 1))]
        pub micro_batch: Option<u32> = None,
    }
    training { epochs: 2, lr: 1e-4, schedule: Schedule::Linear, warmup: 0.0, weight_decay: 0.0 }
}

impl Kind for Ppo {
    const NAME: &'static str = "model.ppo";
    const VERSION: u32 = 2;
    const INCREMENTAL: &'static [&'static str] = crate::training::LENGTH;
    const RESOLVE_WITH: Option<fn(&mut serde_json::Value)> = Some(crate::device::resolve_auto);
    const INPUTS: &'static [Port] = &[
        Port::new("model", "model", "A loaded model, checkpoints, or one Hugging Face folder."),
        Port::new("prompts", TABLE, "The paths to ask for, as `paths.split` writes them.")
            .needs(&["prompt", "source", "target"]),
        Port::new("graph", GRAPH, "The graph that the paths should follow."),
    ];
    const OUTPUTS: &'static [Output] = &[
        CHECKPOINTS,
        CHECKPOINT,
        Output::table(
            "checkpoints.parquet",
            "One row a kept checkpoint.",
            columns![
                "epoch": int64 = "The epoch that it ends, or in which `max_steps` ended training.",
                "step": int64 = "The steps before it.",
                "folder": string = "Its folder.",
                "reward": float64 = "The mean reward of that epoch's rollouts; null at epoch 0.",
            ],
        ),
        Output::table(
            "log.parquet",
            "One row a step: a batch of rollouts, and the updates that learn from them.",
            columns![
                "epoch": int64 = "The epoch, from 1.",
                "step": int64 = "The step, from 1.",
                "lr": float64 = "The learning rate.",
                "rollouts": int64 = "The number of rollouts.",
                "reward": float64 = "Their mean reward, without the KL penalty.",
                "valid_edges": float64 = "Their mean share of steps that are edges. Like the next five, it is null without `graph`.",
                "arrived": float64 =
                    "The share that go from source to target and end, by any steps.",
                "correct": float64 = "The share that arrive by edges alone.",
                "shortest": float64 = "The share that are correct and as short as can be.",
                "hops": float64 = "Their mean length, in steps.",
                "extra_hops": float64 = "The mean of their steps beyond the shortest length.",
                "kl": float64 =
                    "The KL divergence of the policy from the first model, in nats a token.",
                "entropy": float64 = "The entropy of the policy, in nats a token.",
                "policy_loss": float64 =
                    "The clipped objective, negated, as a mean over the updates.",
                "value_loss": float64 =
                    "Half the value head's squared error, unweighted, likewise.",
                "clip_fraction": float64 = "The share of ratios outside `clip_range`, likewise.",
                "grad_norm": float64 = "The norm of the gradient before clipping, likewise.",
            ],
        ),
    ];

    fn check(&self, inputs: &Wiring) -> Result<(), ParamError> {
        if self.reward == Reward::default() {
            return Err(ParamError::at(["reward"], "every weight is 0, so no path is preferred"));
        }
        check_tuning(self, self.epoch, inputs)
    }

    fn withholds(&self, file: &str) -> Option<String> {
        crate::Training::of(self).ok()?.keeping_start().withholds(file)
    }

    fn gpus(&self) -> usize {
        self.device.gpus()
    }
}

parameters! {
    /// The rewards that `model.ppo` has besides that of a path. All that are given add up.
    #[non_exhaustive]
    pub struct Rewards {
        /// A column of `prompts`. A rollout that ends, and whose text is that column's, earns 1.
        /// White space and the end token do not count.
        pub reward_match: Option<String> = None,
        /// A shell command that is run once a step, with the input `script` as `$IN_SCRIPT`. It
        /// reads a line of JSON for each rollout, and prints a line with the reward of each.
        pub reward_run: Option<String> = None,
    }
}

impl Addition<Ppo> for Rewards {
    const INPUTS: &'static [Port] = &[
        Ppo::INPUTS[0],
        Port::new(
            "prompts",
            TABLE,
            "The texts to continue; with `graph`, as `paths.split` writes them.",
        )
        .needs(&["prompt"]),
        Ppo::INPUTS[2].optional(),
        Port::new("script", ANY, "The file or folder that `reward_run` runs.").optional(),
    ];

    fn check(&self, base: &Ppo, inputs: &Wiring) -> Result<(), ParamError> {
        let has_other = self.reward_match.is_some() || self.reward_run.is_some();
        if inputs.get("graph").is_some() {
            for column in ["source", "target"] {
                inputs.require_column::<&str>("prompts", column, [])?;
            }
        } else if !has_other {
            let why = "it has no reward; give the input `graph`, `reward_match` or `reward_run`";
            return Err(ParamError::new(why));
        } else if base.reward != Ppo::default().reward {
            return Err(ParamError::at(
                ["reward"],
                "weighs a path's terms, and needs the input `graph`",
            ));
        }
        if let Some(column) = &self.reward_match {
            inputs.require_column("prompts", column, ["reward_match"])?;
        }
        if inputs.get("script").is_some() && self.reward_run.is_none() {
            let why = "the input `script` needs `reward_run`, such as `python \"$IN_SCRIPT\"`";
            return Err(ParamError::new(why));
        }
        if has_other { check_tuning(base, base.epoch, inputs) } else { base.check(inputs) }
    }
}
