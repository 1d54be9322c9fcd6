from datetime import datetime

import pytest

from hypnod.errors import HypnodError, option
from hypnod.formats.scorings import read_scoring

NIGHT = ("W", "W", "N1", "N2", None, "R")
REMLOGIC = """RemLogic Event Export
Patient:\tX
Recording Date:\t21/01/2008

Events Included:
SLEEP-S0
MCAP-A1

Sleep Stage\tPosition\tTime [hh:mm:ss]\tEvent\tDuration[s]\tLocation
W\tLeft\t23:58:44\tSLEEP-S0\t30\tROC-LOC
W\tLeft\t23:59:14\tSLEEP-S0\t30\tROC-LOC
S1\tLeft\t23:59:44\tSLEEP-S1\t30\tROC-LOC
S1\tLeft\t23:59:50\tMCAP-A1\t4\tC4-A1
S2\tLeft\t00:00:14\tSLEEP-S2\t30\tROC-LOC
MT\tLeft\t00:00:50\tMCAP-A3\t9\tC4-A1
R\tLeft\t00:01:14\tSLEEP-REM\t30\tROC-LOC
"""
ONSETS = "onset,duration,stage\n0,60,W\n60,30,N1\n90,30,N2\n150,30,R\n"
SPELLINGS = {
    "one label a line": "W\nW\nN1\nN2\n?\nR\n",
    "labels under a title and a header": "Second scorer\n\nStage\nW\nW\nN1\nN2\n?\nR\n\n",
    "double spaced": "W\n\nW\n\nN1\n\nN2\n\nMT\n\nR\n",
    "lower-case words": "wake\nWake\nnrem1\nStage 2\nmovement time\nrem",
    "EDF+ words": "".join(f"Sleep stage {code}\n" for code in "WW12?R"),
    "digits between letters": "W\nW\n1\n2\nM\nR\n",
    "one row with spaces": "W W N1 N2 ? R",
    "an unknown heading": "Tid;Stage\n0;W\n60;N1\n90;N2\n120;?\n150;R\n",
    "one row": "W, W, N1, N2, ?, R\n",
    "a missing value from pandas": 'stage\nW\nW\nN1\nN2\n""\nR\n',
    "numbered from 1 with a hole": "Epoch,Stage\n1,W\n2,W\n3,N1\n4,N2\n6,R\n",
    "numbered from 0 with an empty cell": "epoch;stage\n0;W\n1;W\n2;N1\n3;N2\n4;\n5;R\n",
    "numbered without a header": "1 W\n2 W\n3 N1\n4 N2\n6 R\n",
    "pandas' index": ",Stage\n0,WAKE\n1,WAKE\n2,N1\n3,N2\n4,UNS\n5,REM\n",
    "onsets": ONSETS,
    "BOM and Windows line ends": "\ufeff" + ONSETS.replace("\n", "\r\n"),
    "old Mac line ends": ONSETS.replace("\n", "\r"),
    "title, empty rows and total": f"Hypnogram,,\n,,\n{ONSETS},,\nTotal,150,\n",
    "spaces": ONSETS.replace(",", "   "),
    "no header": ONSETS.partition("\n")[2],
    "no header, spaces": "0 60 Sleep stage W\n60 30 Sleep stage 1\n90 30 Sleep stage 2\n150 30 REM",
    "decimal commas": "sep=;\nStadium;Beginn (s);Dauer (s)\n"
    "W;0,0;60,0\nN1;60,0;30,0\nN2;90,0;30,0\nR;150,0;30,0",
    "unsorted": "onset,duration,stage\n150,30,R\n60,30,N1\n0,60,W\n90,30,N2\n",
    "ends": "start,end,label\n0,60,W\n60,90,N1\n90,120,N2\n150,180,R\n",
    "ends without a header": "0\t60\tW\n60\t90\tN1\n90\t120\tN2\n150\t180\tR\n",
    "minutes": "Onset [min],Duration [min],Stage\n0,1,W\n1,0.5,N1\n1.5,0.5,N2\n2.5,0.5,R\n",
    "milliseconds": "onset_ms,stage\n0,W\n30000,W\n60000,N1\n90000,N2\n150000,R\n",
    "changes only": "onset,stage\n0,W\n60,N1\n90,N2\n120,?\n150,R\n",
    "durations only": "stage,duration\nW,60\nN1,30\nN2,30\n?,30\nR,30\n",
    "BIDS events": "onset\tduration\ttrial_type\tvalue\n0\t60\tW\t10\n60\t30\tN1\t11\n"
    "70.5\t12\tapnea\t4\n90\t30\tN2\t12\n95\tn/a\tspindle\t5\n150\t30\tREM\t15\n",
    "MNE text": "# MNE-Annotations\n# onset, duration, description\n0.0,60.0,Sleep stage W\n"
    "60.0,30.0,Sleep stage 1\n61.0,0.0,3\n90.0,30.0,Sleep stage 2\n150.0,30.0,Sleep stage R\n",
    "a movement inside an epoch": ONSETS + "95,6,Movement\n",
    "notes beside codes": "onset,stage,note\n0,0,\n30,0,awake\n60,1,\n90,2,\n120,,\n150,5,\n",
    "RemLogic": REMLOGIC,
    "RemLogic with dots": REMLOGIC.replace(":58:", ".58.")
    .replace(":59:", ".59.")
    .replace(":00:", ".00.")
    .replace(":01:", ".01."),
    "clock times under a preamble": "Signal ID: Profil\nRate: 30 s\n\n"
    "23:59:00,000; Wake\n23:59:30,000; Wake\n"
    "00:00:00,000; N1\n00:00:30,000; N2\n00:01:00,000; A\n00:01:30,000; REM\n",
    "twelve-hour clock": "Time,Stage\n11:59:00 PM,W\n11:59:30 PM,W\n"
    "12:00:00 AM,N1\n12:00:30 AM,N2\n12:01:30 AM,R\n",
    "a remark and a footer in a list": "W\nW\n# asleep\nN1\nN2\n?\nR\n\nTotal: 6 epochs\n",
    "lights in a list": "W\nLights off\nW\nN1\nN2\n?\nR\n",
    "pandas' unnamed column": "0\nW\nW\nN1\nN2\n?\nR\n",
    "pandas' unnamed codes": ",0\n0,0\n1,0\n2,1\n3,2\n4,-1\n5,5\n",
    "pandas' time spans": "onset,stage\n0 days 00:00:00,W\n0 days 00:01:00,N1\n"
    "0 days 00:01:30,N2\n0 days 00:02:00,?\n0 days 00:02:30,R\n",
    "codes beside a movement flag": "0\t0\n0\t1\n1\t0\n2\t0\n9\t1\n5\t0\n",
    "codes before their onsets": "0,0\n0,30\n1,60\n2,90\n9,120\n5,150\n",
    "spaces in headings": "Epoch\tManual stage\tLeg\n1\t0\t0\n2\t0\t0\n3\t1\t0\n4\t2\t0\n6\t5\t0\n",
    "numbered under a sign": "#,Stage\n1,W\n2,W\n3,N1\n4,N2\n6,R\n",
    "first and last epochs": "Start epoch,End epoch,Stage\n1,2,W\n3,3,N1\n4,4,N2\n6,6,R\n",
    "epochs with durations": "epoch,duration,stage\n1,60,W\n3,30,N1\n4,30,N2\n6,30,R\n",
    "ends under unknown headings": "Von;Bis;Stadium\n0;60;W\n60;90;N1\n90;120;N2\n150;180;R\n",
    "durations under an unknown heading": ONSETS.replace("duration", "Durée"),
    "minutes and seconds": "onset,duration,stage\n0:00,1:00,W\n1:00,0:30,N1\n1:30,0:30,N2\n"
    "2:00,0:30,?\n2:30,0:30,R\n",
    "a title and an empty row from a spreadsheet": 'Night 1\n""\nstage\nW\nW\nN1\nN2\n""\nR\n',
    "a date that looks like a time": "Date, Time, Recording onset, Duration, Annotation\n"
    + "".join(
        f"01.01.01, 23.0{n // 2}.{n % 2 * 3}0, {30 * n}, 30, Sleep stage {s or '?'}\n"
        for n, s in enumerate(NIGHT)
    ),
    "durations in epochs": "stage,duration_epochs\nW,2\nN1,1\nN2,1\n?,1\nR,1\n",
    "ends alone": "stage,end\nW,60\nN1,90\nN2,120\n?,150\nR,180\n",
    "a title that could be a heading": "Hypnogram\nStage\nW\nW\nN1\nN2\n?\nR\n",
    "Unix milliseconds": "timestamp,stage\n"
    + "".join(f"{1709333880000 + 30000 * n},{s or '?'}\n" for n, s in enumerate(NIGHT)),
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "night.txt").write_bytes(text.encode())
        return read_scoring(tmp_path / "night.txt", **options)

    return read


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_night(read, spelling):
    assert read(SPELLINGS[spelling]).labels == NIGHT


@pytest.mark.parametrize("later", ["1,020", "1.020", "1 020", "1020.000", "1.02e3", "1020 s"])
def test_thousands_are_not_taken_for_decimals(read, later):
    scoring = read(f"onset;duration;stage\n0;990;W\n990;30;N1\n{later};30;N2\n")
    assert scoring.labels == ("W",) * 33 + ("N1", "N2")


@pytest.mark.parametrize(
    "times",
    [
        ("2024-03-01T23:59:30", "2024-03-02T00:00:00", "2024-03-02T00:00:30"),
        ("01/03/2024 23:59:30", "02/03/2024 00:00:00", "02/03/2024 00:00:30"),
        ("3/1/24 11:59:30 PM", "3/2/24 12:00:00 AM", "3/2/24 12:00:30 AM"),
        ("01.03.2024 23:59:30", "02.03.2024 00:00:00", "02.03.2024 00:00:30"),
        ("1 Mar 2024 23:59:30", "2 Mar 2024 00:00:00", "2 Mar 2024 00:00:30"),
        ("45352.999652778", "45353", "45353.000347222"),
    ],
)
def test_midnight_settles_the_order_of_day_and_month(read, times):
    scoring = read("onset,stage\n{},W\n{},N1\n{},N2\n".format(*times))
    assert (scoring.labels, scoring.start) == (("W", "N1", "N2"), datetime(2024, 3, 1, 23, 59, 30))


@pytest.mark.parametrize(
    "text",
    [
        "time,stage\n23:59,W\n0:00,N1\n0:00,N2\n0:01,R\n",
        "3/1/2024 11:59 PM,W\n3/2/2024 12:00 AM,N1\n3/2/2024 12:00 AM,N2\n3/2/2024 12:01 AM,R\n",
        "date,time,stage\n1 Mar 2024,23:59:30,W\n2 Mar 2024,0:00:00,N1\n,0:00:30,N2\n,0:01:00,R\n",
        "time,stage\n2024-03-01 23:59:30,W\n2024-03-01 00:00:00,N1\n2024-03-01 00:00:30,N2\n"
        "2024-03-01 00:01:00,R\n",
        "Epoch,Real time,Stage\n1,23:59:30,W\n2,00:00:00,N1\n3,00:00:30,N2\n4,00:01:00,R\n",
        "Start time: 23:59:30\n\nW\nN1\nN2\nR\n",
    ],
)
def test_clock_times_as_spreadsheets_save_them_align(read, text):
    labels = read(text).aligned(datetime(2024, 3, 1, 23, 59), 180)
    assert labels == (None, "W", "N1", "N2", "R", None)


def test_changes_typed_to_the_minute_or_by_epoch_hold_until_the_next(read):
    night = ("W",) * 4 + ("N2",) * 6 + ("R",)
    assert read("time,stage\n23:58,W\n00:00,N2\n00:03,R\n").labels == night
    assert read("epoch,stage\n1,W\n5,N2\n11,R\n").labels == night


def test_an_empty_line_in_a_list_is_no_epoch_unless_the_recording_has_room_for_it(read):
    scoring = read("W\nN1\n\nN2\nR\n")
    assert "line 3" in scoring.notes[0]
    assert scoring.labels == scoring.aligned(None, 140) == ("W", "N1", "N2", "R")
    with pytest.raises(HypnodError, match="empty line 3 may be an epoch"):
        scoring.aligned(None, 150)


def test_lights_are_found_among_the_remarks(read):
    scoring = read("epoch,stage,comment\n1,W,\n2,W,lights off\n3,N1,\n4,W,Lights on\n")
    assert (scoring.lights_off_s, scoring.lights_on_s) == (30, 90)


def test_an_ambiguous_date_is_not_guessed_and_the_time_of_day_aligns(read):
    scoring = read("onset,stage\n01/02/2024 22:00:30,N1\n01/02/2024 22:01:00,N2\n")
    assert not scoring.dated
    for start in (datetime(2024, 1, 2, 22), datetime(2024, 2, 1, 22)):
        assert scoring.aligned(start, 120) == (None, "N1", "N2", None)


@pytest.mark.parametrize(
    ("times", "epochs"),
    [
        (("2024-10-27 02:59:30", "2024-10-27 02:00:00"), 2),
        (("02:59:30", "02:00:00"), 2),
        (("2024-03-31 01:59:30", "2024-03-31 03:00:00"), 2),
        (("2024-03-31T01:59:30+01:00", "2024-03-31T03:00:00+02:00"), 2),
        (("2024-05-15 01:59:30", "2024-05-15 03:00:00"), 122),
    ],
)
def test_a_change_of_the_clocks_is_no_gap(read, times, epochs):
    labels = read("time,duration,stage\n{},30,N2\n{},30,R\n".format(*times)).labels
    assert (labels[0], labels[-1], len(labels)) == ("N2", "R", epochs)


@pytest.mark.parametrize(
    ("text", "codes", "labels"),
    [
        ("0 1 2 3 4", "aasm", ("W", "N1", "N2", "N3", "R")),
        ("0 3 4 5 6 9", "rk", ("W", "N3", "N4", "R", None, None)),
        ("0.0 2.0 4.0 -1.0", "4=REM", ("W", "N2", "R", None)),
        ("0 1 2 5 6", "1=R,2=N1,5=N4,6=?", ("W", "R", "N1", "N4", None)),
        ("W 3 4 R", None, ("W", "N3", "N4", "R")),
        ("0 2 3 5", None, ("W", "N2", "N3", "R")),
        ("Wake Light Deep REM", "light=N2", ("W", "N2", "N3", "R")),
    ],
)
def test_codes_mean_what_the_user_or_the_file_says(read, text, codes, labels):
    assert read(text.replace(" ", "\n"), codes=codes).labels == labels


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "0\n2\n4\n",
            "'0=STAGE,2=STAGE,4=STAGE', with W, N1, N2, N3, R or ? for each STAGE, or aasm",
        ),
        ("0\n1\n2\n3\n", "cannot tell the stage of '0', '1', '2', '3'"),
        ("onset,duration,label\n0,30,0\n30,30,4\n", "line 2: cannot tell the stage of '0', '4'"),
        ("stage\n10\n20\n20\n", "'10=STAGE,20=STAGE'"),
        ("stage\ndiep\ndiep\nlicht\nlicht\n", "if 'diep', 'licht' are"),
        ("W\nN22\nR\nLight\n", "line 2: cannot tell the stage of 'Light', 'N22'"),
        ("X\nW\nR\n", "line 1: cannot tell the stage of 'X'"),
        (ONSETS.replace("N1", "Light"), "line 3: cannot tell the stage of 'Light'"),
        (ONSETS + "180,30,?\n210,30,Tief\n", "line 7: cannot tell the stage of 'Tief'"),
        ("Calibration\nCalibration\nW\nR\n", "line 1: cannot tell the stage of 'Calibration'"),
        ("1-12,W\n13-15,N1\n16-55,N2\n", "what the times '1-12', '13-15', '16-55' stand for"),
        ("N2\n", "a night of one epoch"),
        ("N2\n" * 3600, "a night of 30 hours: its rows are not 30 s each"),
        ("onset,duration,stage\n0,54000,W\n54000,54000,N2\n", "a night of 30 hours"),
        ("onset,duration,stage\n0,60,W\n60,2592000,N2\n", "line 3: the last stage lasts 30 days"),
        ("Epoch,Event,Stage\n21,Apnea,N2\n25,Apnea,N2\n40,Apnea,N2\n", "a list of events"),
        ("end,stage\n23:10:00,W\n23:13:00,N1\n", "none for the start"),
        ("end,stage\n60,W\n30,N2\n", "ends before it begins"),
        (
            "onset,duration,event,stage\n12,11,Apnea,N2\n95,18,Apnea,N2\n170,13,Apnea,N2\n400,21,,R",
            "a list of events",
        ),
        ("time,stage\n11:30,W\n12:15,N1\n1:05,N2\n", "12-hour clock; add AM and PM"),
        ("time,stage\n0:00,W\n1:30,N1\n4:00,N2\n", "hh:mm or mm:ss"),
        (ONSETS.replace("60,30", "#REF!,30"), "line 3: cannot read the onset '#REF!'"),
        (ONSETS.replace("60,30", "60,about 30"), "line 3: cannot read the duration 'about 30'"),
        (ONSETS + "30,30,R\n", "line 6: R overlaps an earlier W"),
        ("onset,stage\n0,W\n0.5,W\n1,N1\n", "steps of 0.5 s"),
        ("onset,stage\n" + "".join(f"{n * 7680},W\n" for n in range(6)), "steps of 7680 s"),
        ("onset,duration,stage\n0,1e15,W\n", "thousands of years"),
        ("W,W\nN1,N2\n", "several columns hold stages"),
        ("epoch,anna,ben\n1,W,W\n2,N1,N2\n", "several columns hold stages"),
        ("epoch,stage,stage\n1,W,W\n2,N1,N2\n", "several columns"),
        ("onset,duration,stage\n", "holds no sleep stages"),
        ("W\0\n\0", "not text"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(HypnodError, match=r"night\.txt: ") as refusal:
        read(text)
    assert cause in str(refusal.value)


def test_twenty_second_epochs_give_each_epoch_the_stage_that_fills_most_of_it(read):
    labels = ["W", "N1", "N2", "N3", "N3", "R"]
    timed = read(
        "onset,duration,stage\n" + "".join(f"{20 * n},20,{s}\n" for n, s in enumerate(labels))
    )
    listed = read("\n".join(labels), epoch_s=20)
    titled = read("\n".join(["Epoch length: 20 s", *labels]))
    assert timed.labels == listed.labels == titled.labels == ("W", "N2", "N3", "R")
    assert "20 s epochs" in timed.notes[0]


def test_a_list_too_long_for_its_recording_names_its_epoch_length(read):
    with pytest.raises(HypnodError, match=r"suggest 20 s epochs.*epoch_s"):
        read("N2\n" * 30).aligned(None, 600)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("W 60\nN1 90\nN2 120\n? 150\nR 180\n", {"times": "ends"}),
        ("stage,duration\nW,60\nN1,90\nN2,120\n?,150\nR,180\n", {"times": "ends"}),
        ("stage,time\nW,60\nN1,90\nN2,120\n?,150\nR,180\n", {"times": "ends"}),
        ("30,W\n60,W\n90,N1\n120,N2\n150,?\n180,R\n", {"times": "ends"}),
        ("W,60\nN1,30\nN2,30\n?,30\nR,30\n", {"times": "durations"}),
        ("stage,n_epochs\nW,2\nN1,1\nN2,1\n?,1\nR,1\n", {"times": "durations"}),
        ("anna,ben\n" + "".join(f"N3,{s or '?'}\n" for s in NIGHT), {"column": "Ben"}),
        ("".join(f"{s or '?'};N3\n" for s in NIGHT), {"column": "1"}),
        ("1\n1\n3\n4\n9\n2\n", {"codes": "1=W,2=R,3=N1,4=N2,9=?"}),
        (
            "scorer1,scorer2\n0,0\n0,0\n1,1\n2,2\n9,2\n4,4\n",
            {"column": "scorer1", "codes": "aasm"},
        ),
    ],
)
def test_an_open_meaning_is_asked_for_once_and_the_answer_settles_it(read, text, options):
    with pytest.raises(HypnodError) as refusal:
        read(text)
    named = {x for x in ("codes", "times", "column", "epoch_s") if option(x) in str(refusal.value)}
    assert named == options.keys()
    assert read(text, **options).labels == NIGHT


def test_codings_that_cannot_fit_are_not_advised(read):
    with pytest.raises(HypnodError) as refusal:
        read("1\n2\n3\n4\n5\n")
    assert str(refusal.value).endswith("for each STAGE")


def test_a_persons_column_is_preferred_and_a_programs_is_called_so(read):
    both = read("Epoch,Auto Stage,User Stage\n1,W,W\n2,N2,N1\n")
    assert (both.labels, both.automatic, both.notes) == (("W", "N1"), False, ())
    alone = read("Epoch,Auto Stage\n1,W\n2,N2\n")
    assert alone.automatic
    assert "a program's" in alone.notes[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
@pytest.mark.parametrize("text", ["Éveil\nN1\nN1\n", "Début;Durée;Stade\n0;30;Éveil\n30;60;N1\n"])
def test_each_encoding_gives_the_same_night(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_text(text, encoding=encoding)
    assert read_scoring(str(tmp_path / "a.txt")).labels == ("W", "N1", "N1")


@pytest.mark.parametrize("title", ["Rate: 20 s", "scored in 20-s epochs", "epoch_length,20"])
def test_a_title_gives_the_epochs_length(read, title):
    assert read(f"{title}\nW\nN1\nN2\n").labels == ("W", "N2")


def test_a_length_at_odds_with_the_recording_is_refused_and_a_part_of_it_is_not(read):
    with pytest.raises(HypnodError, match="90 min of stages for a recording of 60 min"):
        read("onset,duration,stage\n0,1800,W\n1800,3600,N2\n").aligned(None, 3600)
    with pytest.raises(HypnodError, match="suggest 60 s epochs"):
        read("N2\n" * 60).aligned(None, 3600)
    assert read("N2\n" * 60, epoch_s=30).aligned(None, 3600) == ("N2",) * 60 + (None,) * 60
    assert len(read("N2\n" * 3600, recording_s=30 * 3600).labels) == 3600


def test_minutes_are_not_offered_to_be_confirmed_as_seconds(read):
    with pytest.raises(HypnodError, match=r"duration_min or duration_epochs$"):
        read("stage,duration\nW,10\nN1,3\nN2,15\nN3,12\nR,8\n")
