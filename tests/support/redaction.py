"""One result for every kind of source, with a field in each of the places where it could be missed."""

import json

RULES = {"redact": [{"field": "ssn"}, {"field": "staff.salary"}]}


def staff_record(secret):
    return {
        "SSN": secret,
        "text": json.dumps({"ssn": secret}, separators=(",", ":")),
        "table": {"columns": ["id", "ssn"], "rows": [[1, secret]]},
        "staff": [{"Salary": secret}],
        "budget": {"salary": 5, "note": "The ssn and the salary are private."},
    }
