ALTER TABLE messages RENAME sort TO action;
ALTER TABLE messages RENAME digest TO text_hash;
ALTER TABLE vectors RENAME digest TO text_hash;
