"""Priority levels. Before 1.26 each keeps its own seats, and neither lends nor borrows."""

from gateway.kube.translate.rules.model import advisory, is_, lossy, only

RULES = [
    advisory(
        "LimitedPriorityLevelConfiguration.borrowingLimitPercent",
        "the level stays within the limit, as it borrows no seats at all",
        done_anyway=is_(0),
    ),
    lossy(
        "LimitedPriorityLevelConfiguration.lendablePercent",
        "other levels cannot use the seats that this one leaves idle",
        done_anyway=is_(0),
    ),
    lossy(
        "PriorityLevelConfigurationSpec.exempt",
        "no seats are set aside for exempt requests",
        done_anyway=only("no shares", nominalConcurrencyShares=0, lendablePercent=0),
        example={"nominalConcurrencyShares": 10},
    ),
]
