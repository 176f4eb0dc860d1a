"""What a table's `status` says of a row that took part. Any other value is the reason why it did not."""

USED, TESTED = "used", "tested"
