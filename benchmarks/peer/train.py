"""`python train.py EVENTS.pickle TREES.so` fits the peer's 200 trees, and compiles them."""

import pickle
import sys
from collections import defaultdict
from pathlib import Path

import lightgbm
import numpy as np
import tl2cgen
import treelite
from features import CAP_DAYS, apply, new_account, rows
from worker import curve_of

if __name__ == "__main__":
    accounts, waiting, table, delays = defaultdict(new_account), {}, [], []
    for event in pickle.loads(Path(sys.argv[1]).read_bytes()):
        account = accounts[event["user_id"]]
        now = apply(account, event)
        if "created_at" in event:
            utilization = account["open"][event["transaction_id"]][1]
            row = waiting[event["transaction_id"]] = np.empty((1, 16))
            rows(account, now, np.array([utilization]), row)
        else:
            table.append(waiting.pop(event["transaction_id"])[0])
            delays.append(min(max(account["recent"][0], 0), CAP_DAYS))
    options = {"objective": "l2", "learning_rate": 0.04, "num_leaves": 31, "verbose": -1}
    data = lightgbm.Dataset(np.array(table), np.array(delays, float))
    trees = lightgbm.train(options | {"num_threads": 1}, data, 200)
    tl2cgen.export_lib(treelite.frontend.from_lightgbm(trees), "gcc", sys.argv[2])

    given, mean_delay = curve_of(sys.argv[2])
    for start in range(0, 800, len(given)):
        # tl2cgen takes a double whose low half is all ones for a missing value.
        given[:] = np.float32(table[start : start + len(given)])
        assert np.isclose(mean_delay(), trees.predict(given).mean()), "the compiled trees differ"
