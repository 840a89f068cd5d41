"""`tf.data.experimental`: CSV readers, and transformations for `Dataset.apply`."""

from eagerflow._src.data.csv_batches import make_csv_dataset
from eagerflow._src.data.experimental import (
    Counter,
    DatasetInitializer,
    RandomDataset,
    assert_cardinality,
    bucket_by_sequence_length,
    cardinality,
    choose_from_datasets,
    dense_to_ragged_batch,
    enumerate_dataset,
    from_list,
    get_next_as_optional,
    get_single_element,
    get_structure,
    group_by_window,
    ignore_errors,
    load,
    map_and_batch,
    parallel_interleave,
    parse_example_dataset,
    prefetch_to_device,
    rejection_resample,
    sample_from_datasets,
    save,
    scan,
    shuffle_and_repeat,
    table_from_dataset,
    take_while,
    unbatch,
    unique,
)
from eagerflow._src.data.files import CsvDataset
from eagerflow._src.data.iterator import Optional
from eagerflow._src.data.mapping import AUTOTUNE
from eagerflow._src.data.options import AutoShardPolicy
from eagerflow._src.data.plans import INFINITE as INFINITE_CARDINALITY
from eagerflow._src.data.plans import UNKNOWN as UNKNOWN_CARDINALITY
