import pytest

from hypnod.errors import HypnodError, option
from hypnod.sensors.labels import kind_of, label_mismatch, preference, setting_for
from hypnod.sensors.units import rules_out, unit_factor

LABELS = {
    "eeg": "EEG C4-M1|C4:A1|c3a2|EEG Fpz-Cz|EEG (O2-A1)|EEG|EEG2|EEG(sec)|C3_M2|F4/M1|Fp1|TP9|Cz.."
    "|EEG C3-REF|EEG T3-LE|C4–M1|EEG C4-A1 (µV)|EEGC4M1|eeg1|PSG_F3|ЭЭГ 1|\u04214-\u04101",
    "ecg": "EKG|ECG|II|MLII|Lead II|aVF|V5|V|MCL1|ECG1-ECG2|ECG L|ECGII|ECG_2|EEG EKG1-REF"
    "|ECG chest|EKG Ableitung|ECG-LA|ECG V2-V1|ЭКГ",
    "resp": "Flow|Thor|ABDO RES|THOR RES|Resp (nasal)|Resp (sum)|Resp oro-nasal|Airflow|NEW AIR"
    "|Nasal Pressure|Thermistor|Chest|Abdomen|RIP Sum|Effort THO|PTAF|Cannula|ribcage|RESP"
    "|Tórax|Débit|Flöde|Flow Patient|CFlow|Thorax Bewegung|EEG RESP1-REF"
    "|Chest movement|NasalPressure|RespAbd|nas_pres|oralflow|TERMISTORE",
    "eog": "EOG E1-M2|E2:M1|LOC-A2|EEG ROC-A1|EOG Fp1-M2|EOG(L)|Auge-Fpz|EO1-M2|ЭОГ C4|HEOG",
    "ppg": "Pleth|PLETH|PPG|PPG_IR|SpO2 Pleth|Plethysmogram|Pulse Wave|PulseWaveform|BVP",
    "spo2": "SaO2|SpO2|SO2|O2 Sat|%SpO2|Sp02|OSAT|Oxygen Saturation",
    None: "C4 Impedance|C4-M1 Imp|C4-M1_Z|Imp C3|C3-M2 kΩ|ECG Impedance|EKG Impedanz|ECG HR"
    "|Heart Rate|ECG RR|Resp Rate|RespRate|Atemfrequenz|Flow Limitation|RIP Phase|Flow Events"
    "|Inductance Thora|EEG Delta|EEG Quality|ECG Lead Off|ST II"
    "|EMG chin|EEG Chin1|EMG Abdomen|Chin1-Chin2|Left Leg|EtCO2|Pulse Rate|SpO2 Status"
    "|Pulse|Snore|Nasal Snore|Position|BP|SV|M1|A1-A2|Status|Temp rectal|Airway Temp|ЭМГ|"
    "|Voltage (bat)|Cuff Pressure|Light|Resp thorax Impe|EEG Bandpower|EEG Submental"
    "|Kinn-Cz|X1-Cz|Resp. Count|Resp Period|ECG SDNN|C4-M1 SEF95|CQ_F7",
}


PUBLIC_LISTS = {
    "EDF+": {
        "eeg": "EEG Fpz-Cz|EEG AF7-A2|EEG PO4",
        "eog": "EOG horizontal|EOG E1-M2",
        "ecg": "ECG I|ECG aVR|ECG -aVR|ECG V2R|ECG X",
        "resp": "Resp chest|Resp abdomen|Resp oral|Resp nasal|Resp oro-nasal",
        "spo2": "SaO2 finger",
        None: "ERG left|MEG C3|MCG|EP Cz|Temp rectal|Light|Sound trachea|Event button",
    },
    "NSRR": {
        "eeg": "csEEG|csCEN|csFRT|csOCC|C4_M1|C3_AVG|EEG C3-A22|FZ-A1A2|C3:M1:M2",
        "eog": "csEOG|csLOC|csROC|E1|E2M2|L-EOG|EOGr:M1|E1 (LEOG)|Lefteye|RightEye",
        "ecg": "csECG|ECG1_2|ECG3-ECG1|EKG #1|ECGI-0|ECG L-ECG R",
        "resp": "csCAN|csTRM|csTHX|csABD|nas_pres|pap_flow|therm|sum|Pres|ABDM|ChestDC|Sum.RIPs",
        "ppg": "pleth|Finger PPG|PlethWV",
        "spo2": "csOXY|spo2|TcSpO2|SaO2_Masimo|SpO2-1",
        None: "csEMG|csPOS|oxstat|OX stat|pao2|pap_pres|spo2bb|SpO2-BB|resprate|r_r|hr|pulse|etco2"
        "|Masseter-L|Flexor_L-Cz",
    },
    "BIDS": {
        "eeg": "EEG",
        "eog": "EOG|HEOG|VEOG",
        "ecg": "ECG",
        "resp": "RESP|respiratory",
        "ppg": "PPG",
        None: "EMG|GSR|TEMP|TRIG|EYEGAZE|PUPIL|MISC|REF|AUDIO|ECOG|SEEG",
    },
    "bedside monitors": {
        "eeg": "MDC_EEG_ELEC_POTL_CRTX",
        "ecg": "MDC_ECG_ELEC_POTL_II|NOM_ECG_ELEC_POTL_V|MDC_ECG_ELEC_POT|MDC_ECG_LEAD_II",
        "resp": "MDC_IMPED_TTHOR|NOM_RESP|MDC_FLOW_AWAY|Thoracic impedance|Impedance pneumogram",
        "ppg": "MDC_PULS_OXIM_PLETH|MDC_PULS_OXIM_PL|NOM_PLETH",
        "spo2": "MDC_PULS_OXIM_SAT_O2",
        None: "MDC_TTHOR_RESP_RATE|MDC_ECG_HEART_RATE|MDC_PULS_OXIM_PULS_RATE|MDC_AWAY_CO2",
    },
    "run together": {
        "resp": "NASALPRESSURE|oronasalairflow|CANNULAFLOW|CPAPFLOW|THERMFLOW|flowpatient|respnasal"
        "|NASALCANNULA|THORRES|ORALTHERM|PATFLOW|NasalAirflow|airflownasal|NASALPRESSURE2",
        None: "FLOWLIMIT|nasalsnore|flowevents|chair|summary|location|airway",
    },
    "headbands and belts": {
        "ppg": "OXY_IR_AC|OXY_R_AC|IR AC",
        "eeg": "HB_1|HB_2|RAW_TP9|EEG L|EEG F7-O1",
        "resp": "PSG_THER|PSG_CAN|PSG_THOR|Respiration x|Respiration z|belt|Belt 2|Chest belt",
        None: "HB_IMU_1|Accelerometer z|PPG ambient|CAN|OXY_IR_DC|OXY_DARK_AC",
    },
}


@pytest.mark.parametrize("source", ["vendors", *PUBLIC_LISTS])
def test_labels_are_known_by_their_kind(source):
    table = PUBLIC_LISTS.get(source, LABELS)
    wanted = {label: kind for kind, labels in table.items() for label in labels.split("|")}
    assert {label: kind_of(label) for label in wanted} == wanted


@pytest.mark.parametrize(
    ("label", "kind", "seems"),
    [
        ("SO2", "resp", "SpO2"),
        ("ECG", "eeg", "ECG"),
        ("Resp Rate", "resp", "a rate"),
        ("EMG chin", "eeg", "a muscle channel"),
    ],
)
def test_a_kind_that_contradicts_the_label_is_questioned(label, kind, seems):
    assert f"by its label it is {seems}" in label_mismatch(label, kind)


@pytest.mark.parametrize(("label", "kind"), [("ch3", "eeg"), ("Thor", "resp"), ("A1-A2", "eeg")])
def test_a_kind_that_the_label_allows_is_not_questioned(label, kind):
    assert not label_mismatch(label, kind)


def test_a_monitors_unit_rules_out_only_a_slow_channel():
    assert rules_out("pm", "resp", 1)
    assert not rules_out("pm", "resp", 125)
    assert rules_out("bpm", "ppg", 125)


@pytest.mark.parametrize(
    "best_first",
    [
        ["EEG C4-M1", "c3a2", "F4:M1", "EEG Fpz-Cz", "EEG Pz-Oz", "O2-M1", "EEG", "ch1"],
        ["EEG 2", "EEG 10"],
        ["PSG_CAN", "PSG_THOR", "PSG_ABD", "Pres"],
        ["MLII", "I", "V5"],
        ["Resp (nasal)", "THOR RES", "Abdomen", "Flow xyz"],
    ],
)
def test_the_best_sensor_of_a_view_sorts_first(best_first):
    assert sorted(set(best_first), key=preference) == best_first


def test_an_assigned_view_has_only_the_channels_named():
    sensors = {"o2:m1": "eeg", "ch3": "eeg", "Thor": "none"}
    views = [kind_of(name, sensors) for name in ("EEG O2-M1", "CH3", "C4-M1", "thor", "Flow")]
    assert views == ["eeg", "eeg", None, None, "resp"]


def test_an_exact_name_wins_over_another_spelling():
    assert setting_for("flow", {"Flow": 1, "flow": 2}) == 2
    assert setting_for("ЭЭГ 1", {"ЭКГ 1": 1}) is None


@pytest.mark.parametrize(
    ("units", "microvolts"),
    [("V volt Volts", 1e6), ("mV mv MV millivolt", 1e3), ("uV µV μV UV [uV] microvolts", 1)],
)
def test_voltages_are_converted(units, microvolts):
    for unit in units.split():
        assert unit_factor(unit, "eeg", "C4") == microvolts
        assert unit_factor(unit, "ecg", "II") == microvolts / 1000
        assert unit_factor(unit, "resp", "Flow") == 1


@pytest.mark.parametrize("unit", ["", "counts", "kV"])
def test_an_unknown_unit_is_named_with_the_settings_that_fix_it(unit):
    with pytest.raises(HypnodError, match=rf"C4 .*{option('units')} 'C4=UNIT'.*`units:`"):
        unit_factor(unit, "eeg", "C4")
