create table frames(id integer primary key, name text unique, size real check (size >= 0));
create index by_size on frames(size);
with recursive numbers(i) as (select 1 union all select i + 1 from numbers where i < 40)
  insert into frames select i, printf('f%x', i * 37), i % 7 / 3.0 from numbers;
create trigger shrink after delete on frames begin update frames set size = size / 2 where id = old.id + 1; end;
delete from frames where name like 'f1%';
select a.size, count(*), json_group_array(b.name), rank() over (order by a.size desc), date(a.id * 1e5)
  from frames a left join frames b on b.id in (select id from frames where size > a.size limit 2)
  group by 1 order by 2;
