PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE checkpoints (
        bed TEXT PRIMARY KEY,
        night INTEGER NOT NULL REFERENCES nights ON DELETE CASCADE,
        sources TEXT NOT NULL,
        next_epoch INTEGER NOT NULL,
        origin_s REAL NOT NULL,
        context BLOB NOT NULL,
        followed_s REAL NOT NULL
    );
CREATE TABLE epochs (
        night INTEGER NOT NULL REFERENCES nights ON DELETE CASCADE,
        number INTEGER NOT NULL,
        message TEXT NOT NULL,
        PRIMARY KEY (night, number)
    );
INSERT INTO "epochs" VALUES(1,0,'{"schema":1,"id":"bed-1/2026-03-01T23:00:00Z/0","bed":"bed-1","night":"bed-1/2026-03-01T23:00:00Z","epoch":0,"start":"2026-03-01T23:00:00Z","valid_until":"2026-03-01T23:01:45Z","stage":"W","confidence":0.8,"reliable":true,"probabilities":{"W":0.8,"N1":0.05,"N2":0.05,"N3":0.05,"R":0.05},"asleep":0.2,"views":{"eeg":"observed","ecg":"observed","resp":"observed"},"sensors":{"C4-M1":"ok","II":"ok","flow":"ok"},"simulated":true,"model":"test-0"}');
INSERT INTO "epochs" VALUES(1,1,'{"schema":1,"id":"bed-1/2026-03-01T23:00:00Z/1","bed":"bed-1","night":"bed-1/2026-03-01T23:00:00Z","epoch":1,"start":"2026-03-01T23:00:30Z","valid_until":"2026-03-01T23:02:15Z","stage":null,"confidence":null,"reliable":false,"probabilities":null,"asleep":null,"views":{"eeg":"missing","ecg":"missing","resp":"missing"},"sensors":{"C4-M1":"missing","II":"missing","flow":"missing"},"simulated":true,"model":"test-0"}');
INSERT INTO "epochs" VALUES(1,3,'{"schema":1,"id":"bed-1/2026-03-01T23:00:00Z/3","bed":"bed-1","night":"bed-1/2026-03-01T23:00:00Z","epoch":3,"start":"2026-03-01T23:01:30Z","valid_until":"2026-03-01T23:03:15Z","stage":"N2","confidence":0.8,"reliable":true,"probabilities":{"W":0.05,"N1":0.05,"N2":0.8,"N3":0.05,"R":0.05},"asleep":0.95,"views":{"eeg":"observed","ecg":"observed","resp":"observed"},"sensors":{"C4-M1":"ok","II":"ok","flow":"ok"},"simulated":true,"model":"test-0"}');
CREATE TABLE nights (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        bed TEXT NOT NULL,
        start_s REAL NOT NULL,
        end_s REAL,
        lights_off_s REAL,
        lights_on_s REAL,
        simulated INTEGER NOT NULL,
        written_s REAL NOT NULL
    );
INSERT INTO "nights" VALUES(1,'bed-1/2026-03-01T23:00:00Z','bed-1',1772406000.0,1772406120.0,1772406030.0,NULL,1,1.79871736272664546965e+09);
CREATE TABLE outbox (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        bed_hash INTEGER NOT NULL,
        night INTEGER REFERENCES nights ON DELETE CASCADE,
        topic TEXT NOT NULL,
        payload TEXT NOT NULL,
        kind TEXT NOT NULL,
        closed_s REAL
    );
CREATE INDEX nights_by_bed ON nights (bed);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('nights',4);
COMMIT;
