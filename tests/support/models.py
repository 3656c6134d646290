from duecast.models.delay.info import TrainingRecord
from duecast.models.folder import TRAINING_FILE, read_json


def training_of(folder):
    return read_json(folder, TRAINING_FILE, TrainingRecord)
