"""The fields of the TensorFlow messages that eagerflow reads and writes.

A field is `name=number:type`. `*` repeats it, `key>value` is a map, and `|group` puts it in a
oneof. A dotted message or enum is nested, and comes after its parent. A binary message keeps the
fields that are not listed here without showing them.
"""

MESSAGES = {
    # Tensors
    "TensorShapeProto": "dim=2:TensorShapeProto.Dim* unknown_rank=3:bool",
    "TensorShapeProto.Dim": "size=1:int64 name=2:string",
    "TensorProto": """dtype=1:DataType tensor_shape=2:TensorShapeProto version_number=3:int32
        tensor_content=4:bytes float_val=5:float* double_val=6:double* int_val=7:int32*
        string_val=8:bytes* scomplex_val=9:float* int64_val=10:int64* bool_val=11:bool*
        dcomplex_val=12:double* half_val=13:int32* uint32_val=16:uint32* uint64_val=17:uint64*""",
    # Examples
    "BytesList": "value=1:bytes*",
    "FloatList": "value=1:float*",
    "Int64List": "value=1:int64*",
    "Feature": """bytes_list=1:BytesList|kind float_list=2:FloatList|kind
        int64_list=3:Int64List|kind""",
    "Features": "feature=1:string>Feature",
    "FeatureList": "feature=1:Feature*",
    "FeatureLists": "feature_list=1:string>FeatureList",
    "Example": "features=1:Features",
    "SequenceExample": "context=1:Features feature_lists=2:FeatureLists",
    # Summaries
    "HistogramProto": """min=1:double max=2:double num=3:double sum=4:double sum_squares=5:double
        bucket_limit=6:double* bucket=7:double*""",
    "SummaryMetadata": """plugin_data=1:SummaryMetadata.PluginData display_name=2:string
        summary_description=3:string data_class=4:DataClass""",
    "SummaryMetadata.PluginData": "plugin_name=1:string content=2:bytes",
    "Summary": "value=1:Summary.Value*",
    "Summary.Image": """height=1:int32 width=2:int32 colorspace=3:int32
        encoded_image_string=4:bytes""",
    "Summary.Audio": """sample_rate=1:float num_channels=2:int64 length_frames=3:int64
        encoded_audio_string=4:bytes content_type=5:string""",
    "Summary.Value": """tag=1:string simple_value=2:float|value image=4:Summary.Image|value
        histo=5:HistogramProto|value audio=6:Summary.Audio|value tensor=8:TensorProto|value
        node_name=7:string metadata=9:SummaryMetadata""",
    "SessionLog": "status=1:SessionLog.SessionStatus checkpoint_path=2:string msg=3:string",
    "TaggedRunMetadata": "tag=1:string run_metadata=2:bytes",
    "SourceMetadata": "writer=1:string",
    "Event": """wall_time=1:double step=2:int64 file_version=3:string|what graph_def=4:bytes|what
        summary=5:Summary|what session_log=7:SessionLog|what
        tagged_run_metadata=8:TaggedRunMetadata|what meta_graph_def=9:bytes|what
        source_metadata=10:SourceMetadata""",
    "SpriteMetadata": "image_path=1:string single_image_dim=2:uint32*",
    "EmbeddingInfo": """tensor_name=1:string metadata_path=2:string bookmarks_path=3:string
        tensor_shape=4:uint32* sprite=5:SpriteMetadata tensor_path=6:string""",
    "ProjectorConfig": """model_checkpoint_path=1:string embeddings=2:EmbeddingInfo*
        model_checkpoint_dir=3:string""",
    # Graphs
    "VersionDef": "producer=1:int32 min_consumer=2:int32 bad_consumers=3:int32*",
    "AttrValue": """list=1:AttrValue.ListValue|value s=2:bytes|value i=3:int64|value f=4:float|value
        b=5:bool|value type=6:DataType|value shape=7:TensorShapeProto|value
        tensor=8:TensorProto|value placeholder=9:string|value func=10:NameAttrList|value""",
    "AttrValue.ListValue": """s=2:bytes* i=3:int64* f=4:float* b=5:bool* type=6:DataType*
        shape=7:TensorShapeProto* tensor=8:TensorProto* func=9:NameAttrList*""",
    "NameAttrList": "name=1:string attr=2:string>AttrValue",
    "NodeDef": "name=1:string op=2:string input=3:string* device=4:string attr=5:string>AttrValue",
    "OpDef": """name=1:string input_arg=2:OpDef.ArgDef* output_arg=3:OpDef.ArgDef*
        is_stateful=17:bool control_output=20:string*""",
    "OpDef.ArgDef": "name=1:string type=3:DataType handle_data=7:DtypeAndShape*",
    "DtypeAndShape": "dtype=1:DataType shape=2:TensorShapeProto",
    "FunctionDef": """signature=1:OpDef node_def=3:NodeDef* ret=4:string>string
        attr=5:string>AttrValue control_ret=6:string>string""",
    "RegisteredGradient": "gradient_func=1:string registered_op_type=2:string",
    "FunctionDefLibrary": "function=1:FunctionDef* registered_gradients=3:RegisteredGradient*",
    "GraphDef": """node=1:NodeDef* library=2:FunctionDefLibrary version=3:int32
        versions=4:VersionDef""",
    "SaverDef": """filename_tensor_name=1:string save_tensor_name=2:string restore_op_name=3:string
        max_to_keep=4:int32 sharded=5:bool keep_checkpoint_every_n_hours=6:float
        version=7:SaverDef.CheckpointFormatVersion""",
    "CollectionDef": """node_list=1:CollectionDef.NodeList|kind bytes_list=2:BytesList|kind
        int64_list=3:Int64List|kind float_list=4:FloatList|kind
        any_list=5:CollectionDef.AnyList|kind""",
    "CollectionDef.AnyList": "value=1:AnyMessage*",
    "AnyMessage": "type_url=1:string value=2:bytes",
    "CollectionDef.NodeList": "value=1:string*",
    "SaveSliceInfoDef": """full_name=1:string full_shape=2:int64* var_offset=3:int64*
        var_shape=4:int64*""",
    "VariableDef": """variable_name=1:string initializer_name=2:string snapshot_name=3:string
        save_slice_info_def=4:SaveSliceInfoDef is_resource=5:bool initial_value_name=6:string
        trainable=7:bool synchronization=8:int32 aggregation=9:int32""",
    "TensorInfo": """name=1:string|encoding dtype=2:DataType tensor_shape=3:TensorShapeProto
        coo_sparse=4:TensorInfo.CooSparse|encoding
        composite_tensor=5:TensorInfo.CompositeTensor|encoding""",
    "TensorInfo.CooSparse": """values_tensor_name=1:string indices_tensor_name=2:string
        dense_shape_tensor_name=3:string""",
    "TensorInfo.CompositeTensor": "type_spec=1:TypeSpecProto components=2:TensorInfo*",
    "SignatureDef": """inputs=1:string>TensorInfo outputs=2:string>TensorInfo
        method_name=3:string""",
    "MetaGraphDef": """meta_info_def=1:MetaGraphDef.MetaInfoDef graph_def=2:GraphDef
        saver_def=3:SaverDef collection_def=4:string>CollectionDef
        signature_def=5:string>SignatureDef asset_file_def=6:AssetFileDef*
        object_graph_def=7:SavedObjectGraph""",
    "MetaGraphDef.MetaInfoDef": """meta_graph_version=1:string tags=4:string*
        tensorflow_version=5:string tensorflow_git_version=6:string
        stripped_default_attrs=7:bool""",
    # Saved models. The fields numbered 1000 are eagerflow's own, and TensorFlow skips them.
    "SavedModel": "saved_model_schema_version=1:int64 meta_graphs=2:MetaGraphDef*",
    "AssetFileDef": "tensor_info=1:TensorInfo filename=2:string",
    "SavedObjectGraph": "nodes=1:SavedObject* concrete_functions=2:string>SavedConcreteFunction",
    "SavedObject": """children=1:ObjectReference* slot_variables=3:SlotVariableReference*
        user_object=4:SavedUserObject|kind asset=5:SavedAsset|kind function=6:SavedFunction|kind
        variable=7:SavedVariable|kind bare_concrete_function=8:SavedBareConcreteFunction|kind
        constant=9:SavedConstant|kind resource=10:SavedResource|kind
        captured_tensor=12:CapturedTensor|kind dependencies=15:ObjectReference*""",
    "SavedUserObject": "identifier=1:string version=2:VersionDef length=1000:int32",
    "SavedAsset": "asset_file_def_index=1:int32",
    "SavedFunction": "concrete_functions=1:string* function_spec=2:FunctionSpec name=1000:string",
    "SavedConcreteFunction": """bound_inputs=2:int32*
        canonicalized_input_signature=3:StructuredValue output_signature=4:StructuredValue""",
    "SavedBareConcreteFunction": """concrete_function_name=1:string argument_keywords=2:string*
        allowed_positional_arguments=3:int64 function_spec=4:FunctionSpec""",
    "SavedConstant": "operation=1:string",
    "SavedVariable": """dtype=1:DataType shape=2:TensorShapeProto trainable=3:bool name=6:string
        is_constant=1000:bool""",
    "SavedResource": "device=1:string",
    "CapturedTensor": "name=1:string concrete_function=2:string",
    "FunctionSpec": """fullargspec=1:StructuredValue is_method=2:bool
        input_signature=5:StructuredValue""",
    "StructuredValue": """none_value=1:NoneValue|kind float64_value=11:double|kind
        int64_value=12:sint64|kind string_value=13:string|kind bool_value=14:bool|kind
        tensor_shape_value=31:TensorShapeProto|kind tensor_dtype_value=32:DataType|kind
        tensor_spec_value=33:TensorSpecProto|kind type_spec_value=34:TypeSpecProto|kind
        bounded_tensor_spec_value=35:TensorSpecProto|kind list_value=51:ListValue|kind
        tuple_value=52:ListValue|kind dict_value=53:DictValue|kind
        named_tuple_value=54:NamedTupleValue|kind tensor_value=55:TensorProto|kind
        numpy_value=56:TensorProto|kind plain_data=1000:string""",
    "NoneValue": "",
    "ListValue": "values=1:StructuredValue*",
    "DictValue": "fields=1:string>StructuredValue keys=1000:PairValue*",
    "PairValue": "key=1:string value=2:StructuredValue",
    "NamedTupleValue": "name=1:string values=2:PairValue*",
    "TensorSpecProto": "name=1:string shape=2:TensorShapeProto dtype=3:DataType",
    "TypeSpecProto": """type_spec_class=1:TypeSpecProto.TypeSpecClass type_state=2:StructuredValue
        type_spec_class_name=3:string num_flat_components=4:int32""",
    # Checkpoints
    "CheckpointState": """model_checkpoint_path=1:string all_model_checkpoint_paths=2:string*
        all_model_checkpoint_timestamps=3:double* last_preserved_timestamp=4:double""",
    "BundleHeaderProto": """num_shards=1:int32 endianness=2:BundleHeaderProto.Endianness
        version=3:VersionDef""",
    "TensorSliceProto": "extent=1:TensorSliceProto.Extent*",
    "TensorSliceProto.Extent": "start=1:int64 length=2:int64|has_length",
    "BundleEntryProto": """dtype=1:DataType shape=2:TensorShapeProto shard_id=3:int32 offset=4:int64
        size=5:int64 crc32c=6:fixed32 slices=7:TensorSliceProto*""",
    "ObjectReference": "node_id=1:int32 local_name=2:string",
    "SerializedTensor": "name=1:string full_name=2:string checkpoint_key=3:string",
    "SlotVariableReference": """original_variable_node_id=1:int32 slot_name=2:string
        slot_variable_node_id=3:int32""",
    "BoolValue": "value=1:bool",
    "TrackableObject": """children=1:ObjectReference* attributes=2:SerializedTensor*
        slot_variables=3:SlotVariableReference* has_checkpoint_values=5:BoolValue
        optional_attributes=1000:SerializedTensor*""",
    # These two and the fields numbered 1000 are eagerflow's own. TensorFlow skips them.
    "ShuffleProgress": "label=1:string passes=2:uint64 split_key=3:uint64|is_split",
    "RandomStreams": "seed=1:string draws=2:string>uint64 shuffles=3:ShuffleProgress*",
    "TrackableObjectGraph": "nodes=1:TrackableObject* random_streams=1000:RandomStreams",
    # Sessions
    "GPUOptions": """per_process_gpu_memory_fraction=1:double allocator_type=2:string
        deferred_deletion_bytes=3:int64 allow_growth=4:bool visible_device_list=5:string
        force_gpu_compatible=8:bool""",
    "OptimizerOptions": """do_common_subexpression_elimination=1:bool do_constant_folding=2:bool
        opt_level=3:OptimizerOptions.Level do_function_inlining=4:bool
        global_jit_level=5:OptimizerOptions.GlobalJitLevel max_folded_constant_in_bytes=6:int64
        cpu_global_jit=7:bool""",
    "GraphOptions": """enable_recv_scheduling=2:bool optimizer_options=3:OptimizerOptions
        build_cost_model=4:int64 infer_shapes=5:bool place_pruned_graph=6:bool""",
    "ConfigProto": """device_count=1:string>int32 intra_op_parallelism_threads=2:int32
        placement_period=3:int32 device_filters=4:string* inter_op_parallelism_threads=5:int32
        gpu_options=6:GPUOptions allow_soft_placement=7:bool log_device_placement=8:bool
        use_per_session_threads=9:bool graph_options=10:GraphOptions
        operation_timeout_in_ms=11:int64 isolate_session_state=15:bool""",
    "RunOptions": """trace_level=1:RunOptions.TraceLevel timeout_in_ms=2:int64
        inter_op_thread_pool=3:int32 output_partition_graphs=5:bool
        report_tensor_allocations_upon_oom=7:bool""",
    "NodeExecStats": """node_name=1:string all_start_micros=2:int64 op_start_rel_micros=3:int64
        op_end_rel_micros=4:int64 all_end_rel_micros=5:int64 timeline_label=8:string
        scheduled_micros=9:int64 thread_id=10:uint32""",
    "DeviceStepStats": "device=1:string node_stats=2:NodeExecStats*",
    "StepStats": "dev_stats=1:DeviceStepStats*",
    "RunMetadata": """step_stats=1:StepStats partition_graphs=3:GraphDef*
        function_graphs=4:RunMetadata.FunctionGraphs*""",
    "RunMetadata.FunctionGraphs": """partition_graphs=1:GraphDef* pre_optimization_graph=2:GraphDef
        post_optimization_graph=3:GraphDef""",
}

ENUMS = {
    "DataType": """DT_INVALID=0 DT_FLOAT=1 DT_DOUBLE=2 DT_INT32=3 DT_UINT8=4 DT_INT16=5 DT_INT8=6
        DT_STRING=7 DT_COMPLEX64=8 DT_INT64=9 DT_BOOL=10 DT_QINT8=11 DT_QUINT8=12 DT_QINT32=13
        DT_BFLOAT16=14 DT_QINT16=15 DT_QUINT16=16 DT_UINT16=17 DT_COMPLEX128=18 DT_HALF=19
        DT_RESOURCE=20 DT_VARIANT=21 DT_UINT32=22 DT_UINT64=23 DT_FLOAT_REF=101 DT_DOUBLE_REF=102
        DT_INT32_REF=103 DT_STRING_REF=107 DT_INT64_REF=109 DT_BOOL_REF=110 DT_HALF_REF=119""",
    "TypeSpecProto.TypeSpecClass": """UNKNOWN=0 SPARSE_TENSOR_SPEC=1 INDEXED_SLICES_SPEC=2
        RAGGED_TENSOR_SPEC=3""",
    "DataClass": """DATA_CLASS_UNKNOWN=0 DATA_CLASS_SCALAR=1 DATA_CLASS_TENSOR=2
        DATA_CLASS_BLOB_SEQUENCE=3""",
    "SessionLog.SessionStatus": "STATUS_UNSPECIFIED=0 START=1 STOP=2 CHECKPOINT=3",
    "SaverDef.CheckpointFormatVersion": "LEGACY=0 V1=1 V2=2",
    "BundleHeaderProto.Endianness": "LITTLE=0 BIG=1",
    "OptimizerOptions.Level": "L1=0 L0=-1",
    "OptimizerOptions.GlobalJitLevel": "DEFAULT=0 OFF=-1 ON_1=1 ON_2=2",
    "RunOptions.TraceLevel": "NO_TRACE=0 SOFTWARE_TRACE=1 HARDWARE_TRACE=2 FULL_TRACE=3",
}
