"""Each library on its best documented path, with its input prepared outside the clock."""

from benchmarks.peers.bayesianbandits import BayesianBandits
from benchmarks.peers.contextualbandits import ContextualBandits
from benchmarks.peers.mabwiser import Mabwiser
from benchmarks.peers.river import River
from benchmarks.peers.wabbit import VowpalWabbit

PEERS = (River, VowpalWabbit, Mabwiser, ContextualBandits, BayesianBandits)
#: Those that have calls for batches.
BATCH_PEERS = (Mabwiser, ContextualBandits, BayesianBandits)
