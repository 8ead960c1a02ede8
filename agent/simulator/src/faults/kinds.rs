//! The kinds of fault.

use Fault::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill,
    PowerCut,
    PowerCutEverywhere,
    Pause,
    /// SIGTERM.
    Terminate,
    Election,
    Isolate,
    Split,
    CutLink,
    CutOneWay,
    BreakConnections,
    HoldMessages,
    Congestion,
    LateMap,
    SlowDisk,
    FullDisk,
    FailedDisk,
    Wipe,
    Disaster,
    Damage,
    Join,
    Drain,
    Remove,
    SetBackups,
}

impl Fault {
    #[rustfmt::skip]
    pub const ALL: [Fault; 24] = [
        Kill, PowerCut, PowerCutEverywhere, Pause, Terminate, Election, Isolate, Split, CutLink, CutOneWay,
        BreakConnections, HoldMessages, Congestion, LateMap, SlowDisk, FullDisk, FailedDisk, Wipe, Disaster, Damage,
        Join, Drain, Remove, SetBackups,
    ];

    /// Those that a cluster with a quorum and a backup hides from its other nodes' clients.
    pub const GENTLE: [Fault; 10] =
        [Kill, PowerCut, Pause, Terminate, Election, Isolate, CutLink, CutOneWay, Join, Drain];

    /// Any other fault might leave the ruined copy as the only one in sync, which no guarantee covers.
    pub(super) fn must_be_alone(self) -> bool {
        matches!(self, Wipe | Damage)
    }
}
