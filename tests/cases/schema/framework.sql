-- A year of migrations, spelled as a web framework does: a default is given only until the rows have it.

-- == setup
CREATE TABLE `blog_author` (`id` integer AUTO_INCREMENT NOT NULL PRIMARY KEY, `name` varchar(50) NOT NULL);
CREATE TABLE `blog_post` (`id` integer AUTO_INCREMENT NOT NULL PRIMARY KEY, `title` varchar(50) NOT NULL, `body` longtext NOT NULL);
INSERT blog_author (name) VALUES ('Ann'), ('Bo');
INSERT blog_post (title, body) VALUES ('one', 'text'), ('two', ''), ('three', 'more');

-- == changes
ALTER TABLE `blog_post` ADD COLUMN `created` datetime(6) DEFAULT '2026-01-12 09:30:00.123456' NOT NULL;
ALTER TABLE `blog_post` ALTER COLUMN `created` DROP DEFAULT;
ALTER TABLE `blog_post` ADD COLUMN `is_public` bool DEFAULT 1 NOT NULL;
ALTER TABLE `blog_post` ALTER COLUMN `is_public` DROP DEFAULT;
ALTER TABLE `blog_post` ADD COLUMN `views` integer UNSIGNED DEFAULT 0 NOT NULL CHECK (`views` >= 0);
UPDATE blog_post SET views = id * 3;
ALTER TABLE `blog_post` ADD COLUMN `author_id` integer NULL , ADD CONSTRAINT `blog_post_author_fk` FOREIGN KEY (`author_id`) REFERENCES `blog_author`(`id`);
UPDATE blog_post SET author_id = 1 WHERE author_id IS NULL;
ALTER TABLE `blog_post` ADD COLUMN `slug` varchar(50) NULL UNIQUE;
UPDATE blog_post SET slug = title;
ALTER TABLE `blog_post` MODIFY `title` varchar(200) NOT NULL;
CREATE INDEX `blog_post_created` ON `blog_post` (`created`);

-- == changes
CREATE TABLE `blog_tag` (`id` bigint AUTO_INCREMENT NOT NULL PRIMARY KEY, `name` varchar(30) NOT NULL UNIQUE);
INSERT blog_tag (name) VALUES ('news');
ALTER TABLE `blog_author` ADD COLUMN `motto` varchar(80) DEFAULT 'It\'s a start' NOT NULL;
ALTER TABLE `blog_author` ADD COLUMN `rating` double precision DEFAULT 2.5e0 NOT NULL;
ALTER TABLE `blog_author` ADD COLUMN `wakes` time(6) DEFAULT '07:00:00' NOT NULL;
ALTER TABLE `blog_author` ADD COLUMN `balance` numeric(8, 2) DEFAULT '0.00' NOT NULL;
ALTER TABLE `blog_post` CHANGE `body` `content` longtext NOT NULL;
UPDATE blog_post SET content = 'edited' WHERE id = 2;
ALTER TABLE `blog_post` DROP COLUMN `is_public`;
DROP INDEX `blog_post_created` ON `blog_post`;
DELETE FROM blog_post WHERE id = 3;

-- == changes
-- copiesAgain: the server has turned numbers into text, and logged no row
ALTER TABLE `blog_author` MODIFY `balance` varchar(12) NOT NULL;
