import subprocess
import sys

PROGRAM = """
import sys
from stream_drift.commands.tuning import tune_process

tune_process()
from sklearn.tree import DecisionTreeRegressor

print(DecisionTreeRegressor().fit([[0], [1]], [3, 5]).predict([[1]])[0])
print([name for name in ("pandas", "scipy.stats._stats_py", "sklearn.metrics") if name in sys.modules])

import pandas, river.drift, scipy.stats
from sklearn.neighbors import KDTree

print(scipy.stats.norm.cdf(0), KDTree([[0], [4]]).query([[3]])[1].item())
"""


def test_what_the_tree_does_not_need_is_loaded_only_when_it_is_used():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["5.0", "[]", "0.5 1"]
