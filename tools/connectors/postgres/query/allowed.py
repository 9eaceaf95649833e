"""What caller-written SQL may use. Nothing here changes a setting, runs a string, or reads a catalog or a file."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NODES = _words("""
    SelectStmt WithClause CommonTableExpr CTESearchClause CTECycleClause ResTarget Alias JoinExpr RangeVar
    RangeSubselect RangeFunction ColumnDef ColumnRef A_Star A_Const A_Expr A_ArrayExpr A_Indices A_Indirection
    BoolExpr BooleanTest NullTest CaseExpr CaseWhen CoalesceExpr MinMaxExpr RowExpr SubLink FuncCall NamedArgExpr
    SQLValueFunction TypeCast TypeName CollateClause SortBy WindowDef GroupingSet GroupingFunc
    List String Integer Float Boolean BitString
    JsonFormat JsonReturning JsonValueExpr JsonIsPredicate JsonBehavior JsonOutput JsonArgument JsonFuncExpr
    JsonTablePathSpec JsonTable JsonTableColumn JsonKeyValue JsonParseExpr JsonScalarExpr JsonSerializeExpr
    JsonObjectConstructor JsonArrayConstructor JsonArrayQueryConstructor JsonAggConstructor JsonObjectAgg JsonArrayAgg
""")

# The parser's grammar is newer than some servers', which take these for ordinary functions.
JSON_SYNTAX = _words("""
    json json_array json_arrayagg json_exists json_object json_objectagg json_query json_scalar json_serialize
    json_table json_value
""")

# Their value changes with no commit.
VOLATILE_FUNCTIONS = _words("""
    now clock_timestamp statement_timestamp transaction_timestamp timeofday random random_normal gen_random_uuid
""")

FUNCTIONS = VOLATILE_FUNCTIONS | _words("""
    any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp every max min mode
    percentile_cont percentile_disc range_agg range_intersect_agg regr_avgx regr_avgy regr_count regr_intercept regr_r2
    regr_slope regr_sxx regr_sxy regr_syy stddev stddev_pop stddev_samp string_agg sum var_pop var_samp variance

    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number

    abs acos acosd acosh asin asind asinh atan atan2 atan2d atand atanh cbrt ceil ceiling cos cosd cosh cot cotd degrees
    div exp factorial floor gcd lcm ln log log10 min_scale mod pi pow power radians round scale sign sin sind sinh sqrt
    tan tand tanh trim_scale trunc width_bucket num_nonnulls num_nulls

    ascii bit_count bit_length btrim char_length character_length chr concat concat_ws convert_from convert_to decode
    encode format get_bit get_byte initcap is_normalized left length like_escape lower lpad ltrim md5 normalize
    octet_length overlay position quote_ident quote_literal quote_nullable regexp_count regexp_instr regexp_like
    regexp_match regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table regexp_substr repeat replace
    reverse right rpad rtrim sha224 sha256 sha384 sha512 similar_to_escape split_part starts_with string_to_array
    string_to_table strpos substr substring text to_char to_hex to_number translate upper

    age date date_add date_bin date_part date_subtract date_trunc extract isfinite justify_days justify_hours
    justify_interval make_date make_interval make_time make_timestamp make_timestamptz overlaps timezone to_date
    to_timestamp

    array_append array_cat array_dims array_length array_lower array_ndims array_position array_positions array_prepend
    array_remove array_replace array_to_string array_upper cardinality generate_series generate_subscripts trim_array
    array_fill unnest

    array_to_json row_to_json to_json to_jsonb json_agg json_array_elements json_array_elements_text json_array_length
    json_build_array json_build_object json_each json_each_text json_extract_path json_extract_path_text json_object
    json_object_agg json_object_keys json_strip_nulls json_to_record json_to_recordset json_typeof jsonb_agg
    jsonb_array_elements jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each
    jsonb_each_text jsonb_exists jsonb_extract_path jsonb_extract_path_text jsonb_insert jsonb_object jsonb_object_agg
    jsonb_object_keys jsonb_path_exists jsonb_path_match jsonb_path_query jsonb_path_query_array jsonb_path_query_first
    jsonb_pretty jsonb_set jsonb_strip_nulls jsonb_to_record jsonb_to_recordset jsonb_typeof

    daterange int4range int8range numrange tsrange tstzrange isempty lower_inc lower_inf upper_inc upper_inf range_merge
    enum_first enum_last enum_range
    abbrev broadcast family host masklen netmask network
    phraseto_tsquery plainto_tsquery setweight to_tsquery to_tsvector ts_headline ts_rank ts_rank_cd
    websearch_to_tsquery
""")

TYPES = _words("""
    bool int2 int4 int8 float4 float8 numeric money text varchar bpchar char name bytea uuid bit varbit
    date time timetz timestamp timestamptz interval json jsonb jsonpath inet cidr macaddr macaddr8 tsquery tsvector
    point line lseg box path polygon circle int4range int8range numrange daterange tsrange tstzrange
    int4multirange int8multirange nummultirange datemultirange tsmultirange tstzmultirange
""")
