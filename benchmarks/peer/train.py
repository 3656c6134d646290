"""`python train.py EVENTS.pickle MODEL.txt` fits the peer's 200 trees."""

import pickle
import sys
from collections import defaultdict
from pathlib import Path

import lightgbm
import numpy as np
from features import CAP_DAYS, apply, new_account, rows

if __name__ == "__main__":
    accounts, waiting, table, delays = defaultdict(new_account), {}, [], []
    for event in pickle.loads(Path(sys.argv[1]).read_bytes()):
        account = accounts[event["user_id"]]
        now = apply(account, event)
        if "created_at" in event:
            utilization = account["open"][event["transaction_id"]][1]
            waiting[event["transaction_id"]] = rows(account, now, np.array([utilization]))[0][0]
        else:
            table.append(waiting.pop(event["transaction_id"]))
            delays.append(min(max(account["recent"][0], 0), CAP_DAYS))
    options = {"objective": "l2", "learning_rate": 0.04, "num_leaves": 31, "verbose": -1}
    data = lightgbm.Dataset(np.array(table), np.array(delays, float))
    lightgbm.train(options | {"num_threads": 1}, data, 200).save_model(sys.argv[2])
