"""`flags`: command-line options that any module may define, and read from `FLAGS`."""

from eagerflow._src.compat.v1.flags import (
    FLAGS,
    DEFINE_bool,
    DEFINE_boolean,
    DEFINE_enum,
    DEFINE_float,
    DEFINE_integer,
    DEFINE_list,
    DEFINE_string,
    DuplicateFlagError,
    Flag,
    FlagValues,
    mark_flag_as_required,
)
