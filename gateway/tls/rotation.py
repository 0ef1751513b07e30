"""Why a step of a CA rotation is out of order, wherever the CA is kept."""

UNFINISHED = "the last rotation is not finished; run `skewgate ca rotate --drop-old` first"
NO_NEW_CA = "there is no new CA to switch to; run `skewgate ca rotate` first"
NOT_SWITCHED = "the old CA still signs; run `skewgate ca rotate --switch` first"
