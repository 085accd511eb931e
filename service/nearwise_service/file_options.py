"""What each option for reading a file means, for both the API's and the command line's help."""

HELP = {
    "label": "The column of labels. By default, `label` in any case.",
    "id": "The column of ids. By default, `id` in any case.",
    "time": "The column of times, or those of the date and the time, as in Date,Time.",
    "tag": "In a file with one tag a line, the column that names the tag.",
    "value": "In a file with one tag a line, the column of values.",
    "ignore": "A column to leave out. Repeat it, or list several with commas.",
    "missing": "A code that means 'no value', such as -200. Repeat it for more.",
    "timezone": "The zone of times without an offset, such as Europe/Berlin. By default, UTC.",
    "dayfirst": "Whether 03/04/2026 is 3 April.",
    "decimal": "The decimal mark, where numbers like 1,234 leave it open.",
    "separator": "One character, or tab, semicolon, comma, pipe or space.",
    "encoding": "The text's encoding, such as cp1252.",
    "header": "The line with the column names, or 0 if there is none.",
    "sheet": "The sheet of a workbook. By default, the first with a table.",
}
