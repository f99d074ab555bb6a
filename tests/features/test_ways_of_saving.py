"""However a table was saved, it gives the features of the clean file, in training and in prediction."""

import csv
import gzip
import io
import random
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pytest

from cellsvm.errors import DataError
from cellsvm.table import describe_columns, read_table, reading_of
from cellsvm_schema.reading import ReadOptions

NAMES = ["order_date", "city", "amount", "units", "share", "y"]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%Y%m%d", "serial"]


def some_rows(count):
    rng = random.Random(0)
    return [
        [
            date(2024, 1, 25) + timedelta(rng.randrange(500)),
            rng.choice(["Zürich", "São Paulo", "New York", "Málaga"]),
            None if row % 9 == 4 else round(rng.uniform(-9000, 9000), 2),
            rng.randrange(3000),
            round(rng.random(), 2) or 0.5,
            rng.choice(["keep", "leave"]),
        ]
        for row in range(count)
    ]


ROWS = some_rows(40)


@dataclass
class Habits:
    delimiter: str = ","
    decimal: str = "."
    thousands: str = ""
    dates: str = DATES[0]
    gap: str = ""
    padding: str = ""
    case: object = str
    quoting: int = csv.QUOTE_MINIMAL
    line_end: str = "\n"
    encoding: str = "utf-8"
    title: tuple = ()
    has_header: bool = True
    ends_with_delimiter: bool = False
    has_empty_rows: bool = False
    pack: object = bytes

    @classmethod
    def drawn(cls, seed):
        pick = random.Random(seed).choice
        decimal = pick(".,")
        return cls(
            pick(",;\t|" if decimal == "." else ";;\t,"),
            decimal,
            pick(["", "", "\N{NO-BREAK SPACE}", "'", "." if decimal == "," else ","]),
            pick(DATES),
            pick(["", "?", "NA", "#N/A"]),
            pick(["", "", " "]),
            pick([str, str.upper, str.title, lambda text: text.replace("_", " ")]),
            pick([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
            pick(["\n", "\r\n", "\r"]),
            pick(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
            pick(
                [(), (), (["Orders, by city"], []), (["Orders", *[""] * 5], ["Made on", "1 May", *[""] * 4])]
            ),
            pick([True, True, False]),
            pick([False, False, True]),
            pick([False, True]),
            pick([bytes, gzip.compress]),
        )

    def cell(self, value):
        if value is None:
            return self.gap
        if isinstance(value, date):
            return (
                str((value - date(1899, 12, 30)).days) if self.dates == "serial" else f"{value:{self.dates}}"
            )
        if isinstance(value, str):
            return self.padding + self.case(value)
        return f"{value:,}".translate({ord(","): self.thousands, ord("."): self.decimal})

    def save(self, rows, width=None):
        body = [
            [self.cell(value) for value in row[:width]] + [""] * self.ends_with_delimiter
            for row in [NAMES] * self.has_header + rows
        ]
        if self.has_empty_rows:
            body = [*body[:3], [], *body[3:], [""] * len(body[0]), []]
        text = io.StringIO()
        writer = csv.writer(
            text, delimiter=self.delimiter, quoting=self.quoting, lineterminator=self.line_end
        )
        writer.writerows([*(row[:width] for row in self.title), *body])
        return self.pack(text.getvalue().encode(self.encoding))


def features_for(result, content, **options):
    return result.encoder.features(result.encoder.read(content, ReadOptions(**options)))


@pytest.mark.parametrize("seed", range(150))
def test_any_mix_of_habits_gives_the_clean_files_features(seed, survey):
    habits, clean = Habits.drawn(seed), survey(read_table(Habits().save(ROWS)))
    np.testing.assert_array_equal(features_for(clean, habits.save(ROWS, 5)), clean.sample.features)
    # With no name to go by, a column of numbers is not taken for dates.
    types = {"c1": "date"} if not habits.has_header and habits.dates in DATES[-2:] else None
    table = read_table(habits.save(ROWS), ReadOptions(types=types))
    result = survey(table, target="y" if habits.has_header else "c6")
    np.testing.assert_array_equal(result.sample.features, clean.sample.features)
    np.testing.assert_array_equal(result.sample.target, clean.sample.target)
    assert [column.kind for column in describe_columns(table)][:3] == ["date", "category", "number"]
    for row in (0, 4, 7, 11):
        alone = features_for(result, habits.save([ROWS[row]], 5))
        np.testing.assert_array_equal(alone[0], clean.sample.features[row])


DOUBTFUL = [[date(2024, 2, 3), "Málaga", 1.234, 1234, None]]


@pytest.mark.parametrize(
    "habits",
    [
        Habits(";", ",", ".", "%d/%m/%Y"),
        Habits(";", ".", ",", "%m/%d/%Y"),
        Habits(",", ",", "", "%d/%m/%y"),
        Habits("\t", ",", ".", "%m-%d-%Y"),
    ],
)
def test_a_model_settles_a_short_file_by_its_training_files_habits(habits, survey):
    result = survey(read_table(habits.save(ROWS)))
    expected = features_for(result, Habits().save(DOUBTFUL, 5), decimal=".")
    np.testing.assert_array_equal(features_for(result, habits.save(DOUBTFUL, 5)), expected)


def test_a_short_file_with_new_habits_is_not_guessed_at(survey):
    clean = survey(read_table(Habits().save(ROWS)))
    with pytest.raises(DataError, match="Set decimal"):
        features_for(clean, Habits(";", ",").save(DOUBTFUL, 5))
    with pytest.raises(DataError, match="Set decimal"):
        features_for(survey(read_table(Habits(",", ",").save(ROWS))), Habits().save(DOUBTFUL, 5))
    american = Habits(dates="%m/%d/%Y", case=str.upper).save(DOUBTFUL, 5)
    with pytest.raises(DataError, match="date_mdy"):
        features_for(clean, american)
    np.testing.assert_array_equal(
        features_for(clean, american, types={"order_date": "date_mdy"}),
        features_for(clean, Habits().save(DOUBTFUL, 5)),
    )


def test_a_files_own_date_order_outranks_the_models_in_every_slice(survey, monkeypatch):
    result = survey(read_table(Habits(dates="%d/%m/%Y").save(ROWS)))
    rows = DOUBTFUL * 3000 + [ROWS[0]] + [[date(2024, 1, 25), *DOUBTFUL[0][1:]]]
    monkeypatch.setattr("cellsvm.features.values._CELLS_AT_ONCE", 1)
    american = Habits(dates="%m/%d/%Y", has_header=False).save(rows, 5)
    np.testing.assert_array_equal(
        features_for(result, american), features_for(result, Habits().save(rows, 5))
    )


def test_a_category_keeps_the_code_page_that_it_was_trained_in(survey):
    cities = ["Łódź", "Plzeň", "Győr", "Kraków"]
    result = survey(
        read_table(("city,y\n" + "".join(f"{c},{len(c)}\n" for c in cities * 5)).encode("cp1250"))
    )
    alone = features_for(result, "city\nGyőr\n".encode("cp1250"))
    np.testing.assert_array_equal(alone[0], result.sample.features[2])


def test_only_a_column_that_is_named_for_dates_holds_serial_dates(survey):
    names = ["start_date", "StartDate", "created_at", "salary", "updates", "date", "y"]
    rows = [[*[45_000 + 37 * row] * 5, row + 3, row % 2] for row in range(20)]
    table = read_table("\n".join(",".join(map(str, row)) for row in [names, *rows]).encode())
    assert [column.kind for column in survey(table).encoder.inputs] == ["date"] * 3 + ["number"] * 3


def test_a_row_of_group_names_above_the_header_is_a_title():
    table = read_table(b"Shop,,Size,\nname,town,area,staff\na,x,1.5,2\nb,y,2.5,3\n")
    assert (table.column_names[0], len(table), reading_of(table).title_rows) == ("name", 2, ("Shop,,Size,",))


def test_a_closing_delimiter_is_not_taken_for_a_gap_behind_the_target(survey):
    result = survey(read_table(b"a,1.5,7\nb,2.5,9\n"), target="c1")
    with pytest.raises(DataError, match="Every line ends with ','"):
        features_for(result, b"1.5,7,\n")
    np.testing.assert_array_equal(features_for(result, b"a,1.5,?\n"), features_for(result, b"1.5,\n"))


def test_serial_moments_need_no_name_but_other_long_fractions_stay_numbers(survey):
    rng = np.random.default_rng(0)
    moments, amounts = 45_000 + rng.integers(0, 10**7, 30) / 86_400, rng.uniform(45_000, 45_100, 30)
    rows = [
        f"{moment:.10f},{amount:.10f},{amount:.2f},{amount > 45_050}"
        for moment, amount in zip(moments, amounts, strict=True)
    ]
    table = read_table("\n".join(["seen,amount,price,y", *rows]).encode())
    assert [column.kind for column in survey(table).encoder.inputs] == ["date", "number", "number"]
    assert [column.kind for column in describe_columns(table)[:3]] == ["date", "number", "number"]
